"""Language models' logs, read as dumps."""
