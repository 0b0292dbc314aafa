"""A differential fuzzer that compares the derivatives of random programs with dual numbers."""
