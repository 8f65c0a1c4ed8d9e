"""Files to examples: containers, layouts, labels."""
