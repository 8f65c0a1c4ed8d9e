"""The tasks of a language model, which is given a prompt."""
