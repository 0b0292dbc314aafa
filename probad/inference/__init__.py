"""`fit`, `laplace` and their results."""
