"""A reader's own identities, inequalities and inductions."""
