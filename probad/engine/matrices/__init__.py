"""The routines of the operations on large matrices, which call BLAS and LAPACK."""
