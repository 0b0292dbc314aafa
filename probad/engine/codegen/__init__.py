"""The LLVM IR that is built around a compiled function: calls, sweeps and derivative rules."""
