"""All that needs torch: loading checkpoints, building graphs and proving them."""
