"""One of probad's own functions as a kernel, which is quick to load and to call.

A Numba dispatcher would take a large part of a second to load, since it first sets up its compiler.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba import types

from probad.engine import frame
from probad.engine.codegen.program import Program
from probad.engine.kernel import get_kernel
from probad.engine.symbols import DOUBLE


@dataclass(frozen=True)
class _OnPointers:
    def build(self, program: Program, function: Any) -> None:
        builder, signature = program.entry, types.int64(*[types.CPointer(types.float64)] * 3)
        pointers = [frame.array_data(builder, each, DOUBLE) for each in builder.function.args[1:]]
        builder.call(program.export(program.define("on_pointers", function, signature)), pointers)
        builder.ret_void()


@functools.cache
def pointer_kernel(function: Callable[[Any, Any, Any], int]) -> Callable[[Any, Any, Any], None]:
    """Compile a function of three pointers, to be called on three contiguous float64 arrays."""
    kernel = get_kernel(function, _OnPointers())

    def call(first: Any, second: Any, third: Any) -> None:
        if status := kernel.run(b"", first, second, third):
            raise kernel.exception(status, lambda: None)

    return call
