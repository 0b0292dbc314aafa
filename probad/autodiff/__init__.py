"""`grad` and its relatives, and `vectorize`."""
