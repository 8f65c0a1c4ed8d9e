"""What `check` does: baselines, the verdict and its rendering."""
