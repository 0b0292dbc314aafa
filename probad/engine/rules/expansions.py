"""The parts from which compiled code builds a polynomial with the derivatives that it wants.

They extend those of `codegen/rules.py` from numbers to trees: numbers, arrays, tuples and closures.
A result is a constant, found by any means, plus an increment that has value 0.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types

from probad._numba import cgutils
from probad.engine import frame, symbols
from probad.engine.codegen import rules
from probad.engine.codegen.builtins import Builtin, Types, Values
from probad.engine.codegen.callee import Callee
from probad.engine.codegen.program import SETTING
from probad.engine.frontend.containers.aggregates import AGGREGATES
from probad.engine.lru import LRUCache
from probad.engine.symbols import DOUBLE, INACTIVE, PURE, WORD
from probad.engine.toolchain.enzyme import CONSTANT_CALL, UNREVERSED
from probad.special._core import implicit
from probad.special._core.broadcasting import broadcast

_serial_numbers = itertools.count()
# Enzyme must neither copy the body to drop its `free`s, nor infer types in it.
_INACTIVE_ATTRIBUTES = INACTIVE, "nofree", '"enzyme_ta_norecur"'


class LinkedConstant(Builtin):
    """A function that returns an integer which is known once a program is linked."""

    def __init__(self, symbol: str) -> None:
        self._symbol = symbol

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return types.int64

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> ir.Value:
        return symbols.call(builder, self._symbol, WORD, [], *PURE)


highest_order, has_reverse_sweep, is_for_gpu, most_inline = (
    LinkedConstant(SETTING + name) for name in ("order", "reversals", "gpu", "most_inline")
)


def define_in_library(
    context: Any, library: Any, name: str, function: Any, given: Types, *attributes: str
) -> None:
    """Add a function that takes the leaves of some arguments, and calls `function` on them."""
    module = context.create_module(name)
    with context.push_code_library(library):
        callee = Callee(context.typing_context, function, given)
        leaf_types = [leaf for typ in given for leaf in frame.leaf_types(context, typ)]
        result = context.get_value_type(callee.result_type)
        defined = symbols.declare(module, name, result, leaf_types, *attributes)
        builder, leaves = ir.IRBuilder(defined.append_basic_block()), iter(defined.args)
        args = [frame.assemble(context, builder, typ, leaves) for typ in given]
        builder.ret(callee.call(context, builder, args))
    library.add_ir_module(module)


def call_on_leaves(
    context: Any, builder: ir.IRBuilder, name: str, result: types.Type, given: Types, args: Values
) -> ir.Value:
    pairs = zip(given, args, strict=True)
    leaves = [leaf for pair in pairs for leaf in frame.leaves_of(context, builder, *pair)]
    return symbols.call(builder, name, context.get_value_type(result), leaves)


class _InactiveCall(Builtin):
    """`call(f, *args)`, whose result sweeps take for a constant. `f` may have sweeps of its own."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._libraries: LRUCache[tuple[types.Type, ...], Any] = LRUCache(64)

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return Callee(typing_context, given[0], given[1:]).result_type

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> ir.Value:
        # The callee gets read-only arrays in any case, so calls that differ in that share its code.
        kinds = [frame.map_types(typ, _read_only) for typ in given[1:]]
        library = self._libraries.get(
            (given[0], *kinds), lambda: self._define(context, given[0], kinds)
        )
        context.active_code_library.add_linking_library(library)
        result = self.result_type(context.typing_context, given)
        return call_on_leaves(context, builder, library.name, result, given[1:], args[1:])

    def _define(self, context: Any, function: types.Type, given: Types) -> Any:
        library = context.codegen().create_library(f"{self._prefix}{next(_serial_numbers)}")
        define_in_library(context, library, library.name, function, given, *_INACTIVE_ATTRIBUTES)
        library.is_active = False
        return library


def _read_only(typ: types.Type) -> types.Type:
    return typ.copy(readonly=True) if isinstance(typ, types.Array) else typ


as_constant = _InactiveCall(CONSTANT_CALL)
# Forward sweeps over a reverse sweep do differentiate this one.
as_constant_in_reverse = _InactiveCall(UNREVERSED)


def _holds(kinds: Any, typ: types.Type) -> bool:
    return isinstance(typ.dtype if isinstance(typ, types.Array) else typ, kinds)


def _as_floats(typ: types.Type) -> types.Type:
    return types.Array(types.float64, typ.ndim, "C") if hasattr(typ, "ndim") else types.float64


class _Map(Builtin):
    """`map(f, parameter, *trees)`: a new tree of `f(parameter, index, *numbers)`.

    A leaf of the first tree is kept as it is unless it holds one of `kinds`.
    """

    def __init__(self, *kinds: type) -> None:
        self._kinds = kinds

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return frame.map_types(given[2], lambda x: _as_floats(x) if _holds(self._kinds, x) else x)

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> ir.Value:
        leaves = self._leaves(context, builder, given, args, lambda number: number)
        return _rebuilt(context, builder, self.result_type(None, given), iter(leaves))

    def _leaves(
        self,
        context: Any,
        builder: ir.IRBuilder,
        given: Types,
        args: Values,
        use: Callable[[ir.Value], ir.Value],
    ) -> list[ir.Value]:
        scalars = [given[1], types.int64, *[types.float64] * len(args[2:])]
        callee = Callee(context.typing_context, given[0], scalars)
        builder.store(WORD(0), counter := cgutils.alloca_once(builder, WORD))

        def mapped(*leaves: tuple[types.Type, ir.Value]) -> ir.Value:
            kinds, values = zip(*leaves, strict=True)

            def entry(numbers: list[ir.Value]) -> ir.Value:
                pairs = zip(numbers, (getattr(typ, "dtype", typ) for typ in kinds), strict=True)
                floats = [context.cast(builder, *pair, types.float64) for pair in pairs]
                builder.store(builder.add(index := builder.load(counter), WORD(1)), counter)
                return use(callee.call(context, builder, [args[1], index, *floats]))

            if not _holds(self._kinds, kinds[0]):
                return values[0]
            signature = _as_floats(kinds[0])(*kinds)
            return broadcast(context, builder, "a derivative rule", signature, values, entry)

        trees = [frame.flatten(builder, *each) for each in zip(given[2:], args[2:], strict=True)]
        return list(map(mapped, *trees))


class _Sum(_Map):
    """The sum of the numbers that `_Map` would give."""

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return types.float64

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> ir.Value:
        builder.store(DOUBLE(0), total := cgutils.alloca_once(builder, DOUBLE))

        def add(number: ir.Value) -> ir.Value:
            builder.store(builder.fadd(builder.load(total), number), total)
            return number

        self._leaves(context, builder, given, args, add)
        return builder.load(total)


def _rebuilt(
    context: Any, builder: ir.IRBuilder, typ: types.Type, leaves: Iterator[ir.Value]
) -> ir.Value:
    if not isinstance(typ, AGGREGATES):
        return next(leaves)
    return context.make_tuple(builder, typ, [_rebuilt(context, builder, x, leaves) for x in typ])


class _Increment(Builtin):
    """`increment(x)`: a number with the value 0 and the derivatives of x."""

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        return types.float64

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> ir.Value:
        return rules.increment(builder, context.cast(builder, args[0], given[0], types.float64))


map_floats, map_numbers, sum_floats = _Map(types.Float), _Map(*frame.REAL_TYPES), _Sum(types.Float)
increment = _Increment()


def _frozen(_parameter: None, _index: int, x: float) -> float:
    return implicit.stop_gradient(x)


def constant_part(tree: Any) -> Any:
    """Return a copy of a tree, with all its derivatives set to zero."""
    return map_floats(_frozen, None, tree)
