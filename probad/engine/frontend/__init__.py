"""Python to unoptimised LLVM IR, through a Numba target that the user's own code never sees."""
