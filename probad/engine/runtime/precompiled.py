"""probad's own Numba functions, compiled once for all models and kept in the disk cache.

Numba's `cache=True` would miss a change to a helper in another file, and wants to write beside
the source.
"""

import functools
import pickle
from collections.abc import Callable
from typing import Any

import numba

from probad._numba import CompileResult, global_compiler_lock, serialize
from probad.engine import cache
from probad.engine.frontend.fast.contexts import start_runtime
from probad.engine.frontend.fast.support import compile_entry

_OPTIONS = {"nogil": True, "error_model": "numpy"}


@functools.cache
def precompiled(function: Callable[..., Any], argument_types: Callable[[], tuple[Any, ...]]) -> Any:
    """Return a dispatcher that takes only these types, and runs without the GIL."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    context = dispatcher.targetctx

    def make() -> bytes:
        dispatcher.add_overload(result := compile_entry(function, argument_types(), **_OPTIONS))
        return serialize.dumps(result._reduce())

    name = f"{function.__module__}.{function.__qualname__}"
    with global_compiler_lock:
        stored = cache.cached(f"numba {name} {context.codegen().magic_tuple()}", make)
        if not dispatcher.overloads:
            start_runtime()
            dispatcher.add_overload(CompileResult._rebuild(context, *pickle.loads(stored)))
    dispatcher.disable_compile()
    return dispatcher


def address_of(dispatcher: Any) -> int:
    """Return the address of a precompiled function's C entry point."""
    (result,) = dispatcher.overloads.values()
    with global_compiler_lock:
        return result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name)
