"""The lemma on population Gram matrices. `claims` lists what is checked of each layer."""
