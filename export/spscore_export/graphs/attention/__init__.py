"""Self-attention in a tuned graph: one module for each kind."""
