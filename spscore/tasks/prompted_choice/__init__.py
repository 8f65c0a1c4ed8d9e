"""A language model that chooses among a question's options, or among labels."""
