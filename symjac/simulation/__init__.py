"""Real finite networks. They share no formula with the theory, so they can check it."""
