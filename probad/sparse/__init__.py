"""Sparse symmetric matrices: their patterns, and their Cholesky factors and inverses."""
