"""Routines: functions that are compiled once for all kernels, or that BLAS and LAPACK supply.

They are called by their symbols, and are never differentiated.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import get_cython_function_address

from probad._numba import cgutils, global_compiler_lock
from probad.engine import symbols
from probad.engine.codegen.builtins import Builtin, Types, Values
from probad.engine.codegen.program import Program
from probad.engine.kernel import Kernel
from probad.engine.runtime import blas_threads, linking
from probad.engine.symbols import BYTES, VOID, WORD


class Routine(Builtin):
    """A function whose annotations give its types, and the recipe for its kernel.

    Its code takes the address of a record: an integer result, if any, and then the arguments.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._symbol = (
            function,
            f"probad_routine.{function.__module__}.{function.__name__}",
        )
        hints = [hint for name, hint in function.__annotations__.items() if name != "return"]
        self._argument_types = list(map(numba_type, hints))
        self._kernel: Kernel | None = None  # never unloaded, since other kernels call it
        linking.register(self._symbol, function.__module__, self)

    def __repr__(self) -> str:
        return self._symbol

    def address(self) -> int:
        with global_compiler_lock:
            self._kernel = self._kernel or Kernel(self._function, self)
        return self._kernel.addresses[1]

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return types.int64

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> ir.Value:
        triples = zip(args, given, self._argument_types, strict=True)
        values = [WORD(0), *(context.cast(builder, *each) for each in triples)]
        record = cgutils.alloca_once_value(builder, cgutils.pack_struct(builder, values))
        symbols.call(builder, self._symbol, VOID, [builder.bitcast(record, BYTES)])
        return builder.load(cgutils.gep_inbounds(builder, record, 0, 0))

    def build(self, program: Program, function: Any) -> None:
        context, callee = program.context, program.callee(function, self._argument_types)
        fields = [WORD, *map(context.get_value_type, self._argument_types)]
        builder = symbols.define(program.module, "routine", VOID, [symbols.WORDS])
        (address,) = builder.function.args
        record = builder.load(builder.bitcast(address, ir.LiteralStructType(fields).as_pointer()))
        result = callee.call(context, builder, cgutils.unpack_tuple(builder, record)[1:])
        if callee.result_type != types.none:
            builder.store(context.cast(builder, result, callee.result_type, types.int64), address)
        builder.ret_void()
        program.entry.call(program.export(builder.function), program.entry.function.args[:1])
        program.entry.ret_void()


def numba_type(hint: Any) -> types.Type:
    """Return the type for `int`, `bool`, `float`, or a named tuple of those."""
    if hasattr(hint, "_fields"):
        items = list(map(numba_type, hint.__annotations__.values()))
        return types.BaseTuple.from_types(items, hint)
    return {int: types.int64, bool: types.boolean, float: types.float64}[hint]


class Fortran(Builtin):
    """A subroutine of SciPy's BLAS or LAPACK. A letter is passed as its code.

    A call of LAPACK leaves out the argument `info`, and returns it.
    """

    def __init__(self, library: str, name: str, module: str) -> None:
        self._library, self._name, self._symbol = library, name, f"probad_{library}_{name}"
        linking.register(self._symbol, module, self)

    def __repr__(self) -> str:
        return self._symbol

    def address(self) -> int:
        _load_scipy_blas()
        return get_cython_function_address(f"scipy.linalg.cython_{self._library}", self._name)

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return types.int64

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> ir.Value:
        def reference(typ: types.Type, value: ir.Value) -> ir.Value:
            if isinstance(typ, types.Integer):
                value = context.cast(builder, value, typ, types.int32)
            is_pointer = isinstance(typ, types.CPointer)
            return value if is_pointer else cgutils.alloca_once_value(builder, value)

        info = cgutils.alloca_once_value(builder, cgutils.int32_t(0))
        pointers = [*map(reference, given, args), *[info] * (self._library == "lapack")]
        symbols.call(builder, self._symbol, VOID, [builder.bitcast(x, BYTES) for x in pointers])
        return builder.sext(builder.load(info), WORD)


@functools.cache
def _load_scipy_blas() -> None:
    import scipy.linalg  # noqa: F401 - it loads the library

    blas_threads.extend_to_new_libraries()
