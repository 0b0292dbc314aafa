"""Python and NumPy functions that Numba lacks, or has only in a form that cannot be differentiated.

Importing a module registers its functions, for the private target alone.
"""

from probad.engine.language import products, reshape, scalars

__all__ = ["products", "reshape", "scalars"]
