"""Python and NumPy functions that Numba lacks, or has in a form that is unsafe or loses slopes.

Importing a module registers its functions, for the private target alone.
"""

from probad.engine.language import (  # noqa: F401
    creation,
    elementwise,
    indexing,
    integers,
    linear_algebra,
    lookups,
    manipulation,
    output_checks,
    products,
    reductions,
    reshape,
    scalars,
    scipy_functions,
    sorting,
    ufuncs,
)
