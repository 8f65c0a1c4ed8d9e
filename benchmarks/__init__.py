"""spscore beside its peers. Run with `python -m benchmarks.speed`."""
