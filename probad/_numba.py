"""The parts of Numba that probad needs and that are not in Numba's public API.

Only this module and the compiler front end, `probad.engine.frontend`, import Numba's internals.
Other code uses `numba` and `numba.extending`, and takes whatever else it needs from here.
"""

# ruff: noqa: F401 - the imports are this module's interface

from types import ModuleType

from numba.core import cgutils, serialize, target_extension
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import impl_ret_new_ref
from numba.core.typing import signature
from numba.core.typing.npydecl import NumpyRulesInplaceArrayOperator
from numba.core.typing.templates import AttributeTemplate, builtin_registry, make_overload_template
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.np.numpy_support import as_dtype
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.np.ufunc_db import get_ufuncs


def arrayobj() -> ModuleType:
    """Return Numba's code generator for arrays, which is too slow to import before it is needed."""
    from numba.np import arrayobj as module

    return module
