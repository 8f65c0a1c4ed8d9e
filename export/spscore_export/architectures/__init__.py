"""One module per architecture, each of which describes a model's weights for the tuned route."""
