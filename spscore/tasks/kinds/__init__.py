"""The kinds of output. Each judges a prediction against gold, and says what a dump's columns mean."""
