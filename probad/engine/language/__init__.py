"""Python and NumPy functions that Numba lacks, or whose code is unsafe or loses derivatives.

Importing a module registers its functions, for probad's target alone.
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
