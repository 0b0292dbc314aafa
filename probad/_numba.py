"""The parts of Numba that probad needs and that are not in Numba's public API.

Only this module and the compiler front end, `probad.engine.frontend`, import Numba's internals.
Other code uses `numba` and `numba.extending`, and takes whatever else it needs from here.
"""

# ruff: noqa: F401 - the imports are this module's interface

import contextlib
import threading
from types import ModuleType
from typing import Any

from llvmlite.binding import ffi
from numba import cloudpickle
from numba.core import cgutils, errors, serialize, target_extension
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import impl_ret_borrowed, impl_ret_new_ref, lower_constant
from numba.core.registry import CPUDispatcher
from numba.core.typing import signature
from numba.core.typing.npydecl import NumpyRulesInplaceArrayOperator
from numba.core.typing.templates import AttributeTemplate, builtin_registry, make_overload_template
from numba.cpython.unsafe.tuple import tuple_setitem
from numba.np.numpy_support import as_dtype
from numba.np.ufunc import ufuncbuilder
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.np.ufunc_db import get_ufuncs

llvm_lock = ffi.lib._lock  # held during each call of LLVM


def arrayobj() -> ModuleType:
    """Return Numba's code generator for arrays, which is too slow to import before it is needed."""
    from numba.np import arrayobj as module

    return module


def _skip_among_threads(owner: Any, name: str) -> None:
    """Make a context manager of Numba's do nothing while the process has several threads.

    Each swaps the process's warning filters, only to tidy Numba's own warnings. That can swallow
    another thread's warnings, or leave the wrong filters in place for good.
    """
    original = getattr(owner, name)

    def guarded(*args: Any, **kwargs: Any) -> Any:
        is_alone = threading.active_count() == 1
        return original(*args, **kwargs) if is_alone else contextlib.nullcontext()

    setattr(owner, name, guarded)


_skip_among_threads(errors.WarningsFixer, "catch_warnings")
_skip_among_threads(ufuncbuilder, "_suppress_deprecation_warning_nopython_not_supplied")
