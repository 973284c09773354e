"""How answers read in the terminal, one module a topic."""
