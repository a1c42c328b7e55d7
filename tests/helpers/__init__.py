"""Functions that several test modules or benchmarks share."""
