"""A language model that generates short answers."""
