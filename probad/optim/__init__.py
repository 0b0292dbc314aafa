"""Optimisers over a plain objective: a function from a vector to its value and derivatives."""
