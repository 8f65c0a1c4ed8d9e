"""One folder per task: how its files are laid out, how it runs the model, and how its predictions are judged."""
