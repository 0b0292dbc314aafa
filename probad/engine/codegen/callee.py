"""A Python function that is compiled for some argument types, to be called from generated IR."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

from llvmlite import ir
from numba import TypingError, types

from probad.engine import frame
from probad.engine.codegen.sweeps import Depth
from probad.engine.frontend.closures import Closure
from probad.engine.frontend.containers.aggregates import AGGREGATES
from probad.engine.source import UnsupportedError
from probad.special._core.broadcasting import broadcast

_WIDE_FLOATS = {types.float32: types.float64, types.complex64: types.complex128}
_DATA_TYPES = _WIDE_FLOATS | {types.uint64: types.int64}  # data beyond int64 is already float
_WIDE_INTEGERS = {kind: types.int64 for kind in types.integer_domain if kind.bitwidth < 64}


class Callee:
    """A function with its argument types. Arrays are read-only, or copied if it writes to one.

    An array of narrow integers is copied to 64 bits, since its arithmetic would wrap around. With
    `widens_floats`, as for a model's data, so is one of float32 or uint64. The arguments at the
    positions `as_stored` are exempt.
    """

    def __init__(
        self,
        typing_context: Any,
        function: Any,
        given: Sequence[types.Type],
        as_stored: Collection[int] = (),
        widens_floats: bool = False,
    ) -> None:
        self.function_type, self._given = _type_of(typing_context, function), tuple(given)
        kinds = _WIDE_INTEGERS | (_DATA_TYPES if widens_floats else {})
        widened = functools.partial(_widened, kinds)
        wide = [t if at in as_stored else frame.map_types(t, widened) for at, t in enumerate(given)]
        self._passed = tuple(_with_access(typ, readonly=True) for typ in wide)
        try:
            self._signature = self._resolve(typing_context)
        except TypingError:
            copies = tuple(_with_access(typ, readonly=False) for typ in wide)
            if copies == self._passed:
                raise
            self._passed = copies
            self._signature = self._resolve(typing_context)
        self.result_type = types.unliteral(self._signature.return_type)

    def _resolve(self, typing_context: Any) -> Any:
        signature = typing_context.resolve_function_type(self.function_type, self._passed, {})
        if signature is None:
            raise TypingError(f"{self.function_type} does not take {self._passed}")
        return signature

    def call(
        self, context: Any, builder: ir.IRBuilder, args: Sequence[ir.Value], closure: Any = None
    ) -> ir.Value:
        """Emit a call. If the function's type is a `Closure`, its value must be given too."""
        signature = self._signature
        receiver = closure if isinstance(self.function_type, Closure) else context.get_dummy_value()
        values = [
            _convert(context, builder, *each)
            for each in zip(args, self._given, self._passed, strict=True)
        ]
        values = self._as_declared(context, builder, values)
        implementation = context.get_function(self.function_type, signature)
        result = implementation(builder, [receiver, *values] if signature.recvr else values)
        return context.cast(builder, result, signature.return_type, self.result_type)

    def _as_declared(
        self, context: Any, builder: ir.IRBuilder, values: list[ir.Value]
    ) -> list[ir.Value]:
        """Cast the arguments, fill in defaults and gather *args, as a call in Python would."""
        passed, declared = list(self._passed), self._signature.args
        pysig = self._signature.pysig
        parameters = list(pysig.parameters.values()) if pysig else []
        if parameters and parameters[-1].kind is parameters[-1].VAR_POSITIONAL:
            first = len(parameters) - 1
            passed[first:] = [types.StarArgTuple(passed[first:])]
            values[first:] = [context.make_tuple(builder, passed[first], values[first:])]
        converted = [
            context.cast(builder, *each) for each in zip(values, passed, declared, strict=False)
        ]
        for typ, parameter in list(zip(declared, parameters, strict=False))[len(values) :]:
            converted.append(context.get_constant_generic(builder, typ, parameter.default))
        return converted


def _type_of(typing_context: Any, function: Any) -> types.Type:
    """Type a Python function anew each time, since its globals may have changed."""
    if isinstance(function, types.Type):
        return function
    try:
        return typing_context.resolve_value_type(function)
    except ValueError:
        raise UnsupportedError(
            getattr(function, "__qualname__", f"an object of class {type(function).__name__}"),
            "Pass a plain or @njit function. In place of a method or a partial, write a def.",
        ) from None


def depth_of(context: Any, function: ir.Function) -> Depth:
    """Return the deepest nesting of sweeps in a function that is being built and its callees."""
    return Depth.of(reachable_symbols(context, function))


def reachable_symbols(context: Any, function: ir.Function) -> list[str]:
    called: dict[str, ir.Function] = {}
    pending = [function]
    while pending:
        for block in pending.pop().blocks:
            for call in block.instructions:
                if isinstance(call, ir.CallInstr) and call.callee.name not in called:
                    called[call.callee.name] = call.callee
                    pending.append(call.callee)
    linked = context.active_code_library.closure()
    libraries = [
        library for library in linked if library.is_active and library.defined & called.keys()
    ]
    return [
        *called,
        *(symbol for library in libraries for symbol in library.called(only_active=True)),
    ]


def _widened(kinds: dict[types.Type, types.Type], typ: types.Type) -> types.Type:
    if not isinstance(typ, types.Array) or typ.dtype not in kinds:
        return typ
    return typ.copy(dtype=kinds[typ.dtype], layout="C")


def _with_access(typ: types.Type, *, readonly: bool) -> types.Type:
    def change(item: types.Type) -> types.Type:
        if not isinstance(item, types.Array):
            return item
        return item.copy(readonly=True) if readonly else types.Array(item.dtype, item.ndim, "C")

    return frame.map_types(typ, change)


def _convert(
    context: Any, builder: ir.IRBuilder, value: ir.Value, old: types.Type, new: types.Type
) -> ir.Value:
    if isinstance(new, types.Array) and new.dtype != old.dtype:

        def entry(entries: list[ir.Value]) -> ir.Value:
            return context.cast(builder, entries[0], old.dtype, new.dtype)

        return broadcast(context, builder, "astype", new(old), [value], entry)
    if isinstance(new, types.Array) and new.mutable:
        return context.get_function("array.copy", new(old))(builder, [value])
    if isinstance(new, AGGREGATES):
        items = [
            _convert(context, builder, builder.extract_value(value, index), *pair)
            for index, pair in enumerate(zip(old, new, strict=True))
        ]
        return context.make_tuple(builder, new, items)
    return value
