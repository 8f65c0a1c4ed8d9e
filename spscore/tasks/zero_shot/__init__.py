"""An NLI model as a classifier of any labels."""
