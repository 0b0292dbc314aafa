"""The compiler from LLVM IR to object code. It runs in a child process, since LLVM can abort.

The child imports this folder as a top-level package, without probad, Numba or NumPy. So its
modules import each other relatively, and exchange only built-in types with the parent.
"""
