"""Passes that bring Python's syntax into the forms of IR that Numba can type."""
