"""The stages of `study`: plan, score, tabulate."""
