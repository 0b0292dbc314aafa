"""Python and NumPy functions that Numba lacks, or whose code is unsafe or loses derivatives.

Importing a module registers its functions, for probad's target alone.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
