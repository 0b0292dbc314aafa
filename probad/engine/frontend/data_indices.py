"""A pass that refuses a negative number from the data as an index.

Such a number is usually the code of a missing label, and would select the last entry. An index
that the code itself makes negative, as in `x[-1]` or `x[t - 1]`, keeps Python's meaning.
"""

import functools
import math
import operator
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.extending import intrinsic, is_jitted

from probad.engine.frontend import statements
from probad.engine.frontend.overloads import CallSite
from probad.engine.frontend.statements import named_object, operation
from probad.engine.snapshot import with_inner
from probad.errors import DataError

_MARK = "probad: data arguments"  # a constant of the code, so that its digest and pickle have it

_CONVERSIONS = (int, round, np.int64, np.int32, np.intp, math.floor, np.floor, np.rint, np.round)
_REARRANGEMENTS = (np.array, np.asarray, np.ravel, np.sort, np.unique, np.repeat, list, tuple)
_KEEPING_METHODS = ("astype", "copy", "ravel", "flatten", "reshape", "item")
_SIZES = ("shape", "size", "ndim", "strides", "itemsize", "nbytes", "dtype")
_ITERATION = ("getiter", "iternext", "pair_first", "exhaust_iter")
_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.truediv)
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_INDEXING = ("take", "take_along_axis", "at")  # functions whose second argument is an index


class NegativeIndexError(DataError, IndexError):
    """A negative number in the data is used as an index."""


def with_data_arguments(callee: Any, keys: Iterable[int | str]) -> Any:
    """Copy a user's function, with some arguments marked as data by position or name."""
    mark = _MARK, *keys

    def marked(function: FunctionType) -> FunctionType:
        code = function.__code__.replace(co_consts=(*function.__code__.co_consts, mark))
        parts = function.__name__, function.__defaults__, function.__closure__
        copy = FunctionType(code, function.__globals__, *parts)
        copy.__module__, copy.__qualname__ = function.__module__, function.__qualname__
        copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, dict(vars(function))
        return copy

    return with_inner(callee, marked)


@statements.function_pass
def check_data_indices(state: Any) -> None:
    """Put a check before each use of the data as an index. The IR must be in SSA form."""
    last = state.func_id.code.co_consts[-1:]
    if not (last and isinstance(last[0], tuple) and last[0][:1] == (_MARK,)):
        return
    function = state.func_ir
    flow = _Flow(function, last[0][1:])
    for block in function.blocks.values():
        for statement in list(block.body):
            for index in flow.indices(statement):
                for source in flow.sources(index):
                    if not flow.is_masked(statement, name := str(flow.origin(source))):
                        check = _require_not_negative(name)
                        statements.call_before(block, statement, check, [index, source])
    for block, statement in statements.assignments(function):
        if operation(statement.value) == "call":
            _pass_on(flow, block, statement)
    state.typingctx.refresh()  # a check for a new name has only now been registered


class _Call(NamedTuple):
    """A call, in which a method's owner is the first argument."""

    callee: Any  # an object, or the name of a method
    args: list[ir.Var]

    @property
    def is_of_helper(self) -> bool:
        return isinstance(self.callee, FunctionType) or is_jitted(self.callee)

    def is_of(self, *functions: Any) -> bool:
        return any(self.callee is each for each in functions)


# The name of the argument whose entries a value holds; a tuple of origins; or None if not data.
_Origin = str | tuple[Any, ...] | None


class _Flow:
    """The flow of the data through one function."""

    def __init__(self, function: ir.FunctionIR, keys: tuple[int | str, ...]) -> None:
        self.function, self._keys = function, set(keys)
        self._origins: dict[str, _Origin] = {}
        self._values = {s.target.name: s.value for _, s in statements.assignments(function)}
        self._uses: dict[str, list[ir.Stmt]] = {}
        for block in function.blocks.values():
            for statement in block.body:
                for variable in statement.list_vars():
                    if not (isinstance(statement, ir.Assign) and variable is statement.target):
                        self._uses.setdefault(variable.name, []).append(statement)

    def origin(self, variable: ir.Var) -> _Origin:
        """Return the argument of which a variable holds unchanged entries."""
        if variable.name not in self._origins:
            self._origins[variable.name] = None  # in case a loop defines it by itself
            self._origins[variable.name] = self._origin_of(self._values.get(variable.name))
        return self._origins[variable.name]

    def sources(self, variable: ir.Var) -> list[ir.Var]:
        """Return the variables with entries of the data from which arithmetic gives this one."""
        if isinstance(self.origin(variable), str):
            return [variable]
        value, operands = self._value(variable), []
        if operation(value) in ("binop", "inplace_binop"):
            if (value.fn if value.op == "binop" else value.immutable_fn) in _ARITHMETIC:
                operands = [value.lhs, value.rhs]
        elif operation(value) == "call":
            if self._keeps_entries(call := self._call(value)):
                operands = call.args[:1]
            elif call.is_of_helper and all(map(self.sources, call.args)):
                operands = call.args  # its result depends on the data alone
        return list({s.name: s for each in operands for s in self.sources(each)}.values())

    def indices(self, statement: ir.Stmt) -> Iterator[ir.Var]:
        """Yield what a statement uses as an index along one axis, or as an end of a slice."""
        value: Any = statement.value if isinstance(statement, ir.Assign) else None
        if isinstance(statement, ir.SetItem):
            yield from self._parts(statement.index)
        elif operation(value) == "getitem":
            yield from self._parts(value.index)
        elif operation(value) == "static_getitem" and value.index_var:  # as a global array is
            yield from self._parts(value.index_var)
        elif operation(value) == "call":
            call = self._call(value)
            name = getattr(call.callee, "__name__", str(call.callee))
            if name in _INDEXING and not call.is_of_helper:
                yield from call.args[1:2]

    def is_masked(self, statement: ir.Stmt, name: str, seen: set[str] | None = None) -> bool:
        """Tell whether a result only goes where a test such as `group >= 0` selects from it."""
        if not isinstance(statement, ir.Assign):
            return False
        value, seen = statement.value, set() if seen is None else seen
        if statement.target.name in seen:
            return True
        selects = operation(value) == "getitem"
        if operation(value) == "binop":
            selects = value.fn is operator.mul
        elif operation(value) == "call":
            selects = self._call(value).is_of(np.where)
        if seen and selects and any(self._tests_sign(each, name) for each in value.list_vars()):
            return True
        seen.add(statement.target.name)
        uses = self._uses.get(statement.target.name, [])
        return bool(uses) and all(self.is_masked(use, name, seen) for use in uses)

    def _tests_sign(self, variable: ir.Var, name: str) -> bool:
        value = self._value(variable)
        if operation(value) == "unary":
            return self._tests_sign(value.value, name)
        if operation(value) != "binop" or value.fn not in _COMPARISONS:
            return False
        sides = value.lhs, value.rhs
        has_limit = any(self._integer(side) in (0, -1) for side in sides)
        return has_limit and name in map(self.origin, sides)

    def _origin_of(self, value: Any) -> _Origin:
        if isinstance(value, ir.Arg):
            return str(value.name) if self._keys & {value.index, value.name} else None
        if isinstance(value, ir.Var):
            return self.origin(value)
        if isinstance(value, ir.Global | ir.FreeVar):
            return str(value.name) if _has_missing_codes(value.value) else None
        kind = operation(value)
        if kind in _ITERATION or (kind == "getattr" and value.attr not in _SIZES):
            return self.origin(value.value)
        if kind in ("getitem", "static_getitem"):
            if not isinstance(whole := self.origin(value.value), tuple):
                return whole
            is_known = isinstance(value.index, int) and -len(whole) <= value.index < len(whole)
            return whole[value.index] if is_known else None
        if kind == "build_tuple":
            return tuple(map(self.origin, value.items))
        if kind == "phi":  # a constant from 0 up cannot be what makes it negative
            given = [each for each in value.incoming_values if isinstance(each, ir.Var)]
            origins = [self.origin(v) for v in given if (k := self._integer(v)) is None or k < 0]
            return origins[0] if origins and all(isinstance(o, str) for o in origins) else None
        if kind == "call" and (call := self._call(value)).args:
            if call.is_of(zip):
                return tuple(map(self.origin, call.args))
            if call.is_of(enumerate):
                return None, self.origin(call.args[0])
            if self._keeps_entries(call):
                return self.origin(call.args[0])
        return None

    def _parts(self, index: ir.Var) -> Iterator[ir.Var]:
        value = self._value(index)
        if operation(value) == "build_tuple":
            for item in value.items:
                yield from self._parts(item)
        elif operation(value) == "call" and self._call(value).is_of(slice):
            yield from value.args[:2]
        else:
            yield index

    def _value(self, variable: ir.Var) -> Any:
        value = self._values.get(variable.name)
        return self._value(value) if isinstance(value, ir.Var) else value

    def _integer(self, variable: ir.Var) -> int | None:
        value = self._value(variable)
        is_constant = isinstance(value, ir.Const | ir.Global | ir.FreeVar)
        return value.value if is_constant and isinstance(value.value, int) else None

    def _call(self, value: Any) -> _Call:
        name = self._value(value.func)
        callee = named_object(self.function, name)
        if callee is statements.UNKNOWN and operation(name) == "getattr":
            return _Call(name.attr, [name.value, *value.args])
        return _Call(callee, list(value.args))

    @staticmethod
    def _keeps_entries(call: _Call) -> bool:
        if isinstance(call.callee, str):
            return call.callee in _KEEPING_METHODS
        return call.is_of(statements.identity, *_CONVERSIONS, *_REARRANGEMENTS)


def _has_missing_codes(value: Any) -> bool:
    """Tell whether a global is an array of labels, which repeat, rather than of positions."""
    if not (isinstance(value, np.ndarray) and value.dtype.kind == "i" and (value < 0).any()):
        return False
    codes = value[value >= 0]
    return np.unique(codes).size < codes.size


def _pass_on(flow: _Flow, block: ir.Block, statement: ir.Assign) -> None:
    """Make a call of a user's helper go to a copy that knows which of its arguments are data."""
    call = statement.value
    callee = named_object(flow.function, statements.definition(flow.function, call.func))
    given = [*enumerate(call.args), *call.kws]
    keys = [key for key, variable in given if isinstance(flow.origin(variable), str)]
    marked = with_data_arguments(callee, keys) if keys else callee
    if marked is not callee:
        call.func = block.scope.make_temp(statement.loc)
        value = ir.Global(getattr(callee, "__name__", "helper"), marked, statement.loc)
        block.body.insert(
            statements.position(block, statement), ir.Assign(value, call.func, call.loc)
        )


@functools.cache
def _require_not_negative(name: str) -> Any:
    """Return a check that raises if an index is negative, and so is the data that it comes from."""
    message = (
        f"A negative number in the data's {name!r} is used as an index, where it would count from "
        "the end. If it marks a missing label, as -1 from pd.factorize does, drop those rows, give "
        f"them a code of their own, or skip them with `if {name} >= 0`. To count from the end, "
        "write the index modulo the length."
    )

    @intrinsic
    def check(_typing_context: Any, index: Any, source: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            call = CallSite(context, builder, signature, list(args))
            with builder.if_then(_has_negative(call, signature.args[0], args[0]), likely=False):
                call.raise_if(
                    _has_negative(call, signature.args[1], args[1]), NegativeIndexError, message
                )
            return context.get_dummy_value()

        return types.none(index, source), emit

    return check


def _has_negative(call: CallSite, typ: types.Type, value: Any) -> Any:
    context, builder = call.context, call.builder
    if isinstance(typ, types.Integer) and typ.signed:
        return builder.icmp_signed("<", value, value.type(0))
    if isinstance(typ, types.Float):
        return builder.fcmp_ordered("<", value, value.type(0))
    found = cgutils.false_bit
    if isinstance(typ, types.BaseTuple):
        for pair in zip(typ, cgutils.unpack_tuple(builder, value, len(typ)), strict=True):
            found = builder.or_(found, _has_negative(call, *pair))
    elif isinstance(typ, types.Array) and typ.dtype != types.boolean:
        array, slot = (
            context.make_array(typ)(context, builder, value),
            cgutils.alloca_once(builder, found.type),
        )
        builder.store(found, slot)
        shape = cgutils.unpack_tuple(builder, array.shape, typ.ndim)
        with cgutils.loop_nest(builder, shape, context.get_value_type(types.intp)) as position:
            entry = builder.load(cgutils.get_item_pointer(context, builder, typ, array, position))
            builder.store(
                builder.or_(builder.load(slot), _has_negative(call, typ.dtype, entry)), slot
            )
        found = builder.load(slot)
    return found
