"""The front end: a private Numba target that lowers Python to unoptimised LLVM IR."""
