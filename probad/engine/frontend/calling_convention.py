"""A calling convention in which raising an exception is a call that never returns.

With Numba's status codes every bounds check would be one more exit from its loop, and Enzyme
could not size its tape ahead. A path that ends in `unreachable` costs it nothing.
"""

import functools
from typing import Any

from llvmlite import ir
from numba.core import callconv, serialize

from probad.engine import symbols
from probad.engine.runtime.exceptions import Raised, RaisedInLibrary
from probad.engine.source import UnsupportedError
from probad.engine.toolchain.markers import ARITHMETIC_ERROR


class CallingConvention(callconv.CPUCallConv):
    def return_user_exc(
        self, builder: ir.IRBuilder, exc: Any, exc_args: Any = None, *_: Any, **__: Any
    ) -> None:
        self._raise(builder, exc, exc_args or ())

    def return_dynamic_user_exc(self, builder: ir.IRBuilder, exc: Any, *_: Any, **__: Any) -> None:
        self._raise(builder, exc, None)

    def return_exc(self, builder: ir.IRBuilder) -> None:
        self._raise(builder, RuntimeError, ("compiled code failed",))

    def return_status_propagate(self, builder: ir.IRBuilder, status: Any) -> None:
        builder.unreachable()

    def set_try_status(self, builder: ir.IRBuilder) -> None:
        raise UnsupportedError("try and except", "Test for the condition with `if` instead.")

    def _raise(self, builder: ir.IRBuilder, kind: Any, args: tuple[Any, ...] | None) -> None:
        place = getattr(builder, "user_line", None)
        raised = (Raised if place else RaisedInLibrary)(kind or RuntimeError, args, place)
        name = ARITHMETIC_ERROR if kind in (OverflowError, ZeroDivisionError) else "exception"
        payload = _payload(builder.module, name, serialize.dumps(raised))
        # Never `nounwind`. Enzyme marks all calls `willreturn`, and LLVM would then delete it.
        attributes = ("noreturn", "cold", "nofree", symbols.INACTIVE)
        pointer = payload.bitcast(symbols.BYTES)
        symbols.call(builder, "probad_raise", symbols.VOID, [pointer], *attributes)
        builder.unreachable()


@functools.lru_cache(maxsize=16)  # a function often raises the same in many places
def _payload(module: ir.Module, name: str, pickled: bytes) -> ir.GlobalVariable:
    content = bytearray(len(pickled).to_bytes(8, "little") + pickled)
    constant = ir.Constant(ir.ArrayType(ir.IntType(8), len(content)), content)
    payload = ir.GlobalVariable(module, constant.type, module.get_unique_name(name))
    payload.initializer, payload.global_constant, payload.linkage = constant, True, "private"
    return payload
