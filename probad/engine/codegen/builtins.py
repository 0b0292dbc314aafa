"""Functions that exist only in compiled code, where each call emits its own IR."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model

from probad._numba import signature

Types = Sequence[types.Type]
Values = Sequence[ir.Value]


class Builtin:
    """A function of any positional arguments. A subclass types each call, and emits it."""

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return types.none

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> Any:
        """Emit a call, and return its result, or None."""
        raise NotImplementedError

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{type(self).__name__} is for compiled code")

    @property
    def _numba_type_(self) -> types.Type:
        return _BuiltinType(self)


class _BuiltinType(types.Callable, types.Dummy):
    def __init__(self, function: Builtin) -> None:
        self.builtin = function
        super().__init__(f"builtin({function})")

    @property
    def key(self) -> Builtin:
        return self.builtin

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        given = [types.unliteral(typ) for typ in args]
        return signature(self.builtin.result_type(context, given), *given, recvr=self)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, _signature: Any) -> Callable[..., Any]:
        return _BuiltinType


register_model(_BuiltinType)(models.OpaqueModel)


@lower_builtin(_BuiltinType, _BuiltinType, types.VarArg(types.Any))
def _lower_builtin(context: Any, builder: ir.IRBuilder, sig: Any, args: Values) -> ir.Value:
    result = sig.args[0].builtin.emit(context, builder, sig.args[1:], args[1:])
    return context.get_dummy_value() if result is None else result
