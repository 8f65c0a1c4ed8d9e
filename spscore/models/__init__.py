"""Making and caching bundles."""
