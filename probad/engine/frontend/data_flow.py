"""An analysis of which variables of a function hold the data, or arithmetic on it."""

import math
import operator
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba.core import compiler, errors, ir, ir_utils, ssa
from numba.extending import is_jitted

from probad.engine.frontend import statements
from probad.engine.frontend.statements import named_object, operation
from probad.engine.snapshot import user_function

_CONVERSIONS = (int, round, np.int64, np.int32, np.intp, math.floor, np.floor, np.rint, np.round)
_REARRANGEMENTS = (np.array, np.asarray, np.ravel, np.sort, np.unique, np.repeat, list, tuple)
_KEEPING_METHODS = ("astype", "copy", "ravel", "flatten", "reshape", "item")
_SIZES = ("shape", "size", "ndim", "strides", "itemsize", "nbytes", "dtype")
_ITERATION = ("getiter", "iternext", "pair_first", "exhaust_iter")
_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.floordiv, operator.truediv)
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_INDEXING = ("take", "take_along_axis", "at")  # functions whose second argument is an index
_STORING_METHODS = ("append", "extend", "insert", "fill")  # these store their last argument
_FILLING = (np.full, np.full_like)
_NEW_ARRAYS = (np.zeros, np.zeros_like, np.ones, np.ones_like, np.empty, np.empty_like, *_FILLING)


class Source(NamedTuple):
    """A way in which the argument `name` can make a value negative.

    It has done so if `entry` and `witness` are both negative. A witness that is a string names a
    container or a phi, and is negative once one of its `writes` has stored such a value.
    """

    name: str
    entry: ir.Var
    witness: ir.Var | str


class Write(NamedTuple):
    """A statement that stores a value in a container, or else that jumps to a phi of the value."""

    block: ir.Block
    statement: ir.Stmt
    value: ir.Var
    replaces_all: bool = False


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
# The variables that a value is made from, and whether it can only be negative if one of them is.
_Inputs = tuple[list[ir.Var], bool]


class DataFlow:
    """The flow of the data through a function in SSA form. `keys` give the data's arguments."""

    def __init__(
        self, function: ir.FunctionIR, keys: Iterable[int | str], callers: tuple[Any, ...] = ()
    ) -> None:
        self.function, self._keys = function, set(keys)
        self._callers = *callers, function.func_id.code
        self._results: dict[tuple[str, int | None], _Inputs] = {}
        self.writes: dict[str, list[Write]] = {}
        self._origins: dict[str, _Origin] = {}
        self._values = {s.target.name: s.value for _, s in statements.assignments(function)}
        self._uses: dict[str, list[ir.Stmt]] = {}
        for block in function.blocks.values():
            for statement in block.body:
                self._record_writes(block, statement)
                for variable in statement.list_vars():
                    if not (isinstance(statement, ir.Assign) and variable is statement.target):
                        self._uses.setdefault(variable.name, []).append(statement)

    def origin(self, variable: ir.Var) -> _Origin:
        """Return the argument of which a variable holds unchanged entries."""
        if variable.name not in self._origins:
            self._origins[variable.name] = None  # in case a loop defines it by itself
            self._origins[variable.name] = self._origin_of(self._values.get(variable.name))
        return self._origins[variable.name]

    def sources(self, variable: ir.Var) -> list[Source]:
        """List the ways in which the data can make a variable negative."""
        if isinstance(name := self.origin(variable), str):
            return [Source(name, variable, variable)]
        written = self._reaching(each.value for each in self.writes.get(variable.name, []))
        found = [Source(name, variable, variable.name) for name in sorted(filter(None, written))]
        inherited = [s for each in self._inputs(variable)[0] for s in self.sources(each)]
        if self._whole(self._values.get(variable.name)):  # other entries do not matter
            inherited = [each._replace(entry=variable) for each in inherited]
        return list(dict.fromkeys([*found, *inherited]))

    def is_data(self, variable: ir.Var) -> bool:
        """Tell whether a variable holds the data, and nothing else that can be negative."""
        names = self._reaching([variable], is_exact=True)
        return bool(names) and None not in names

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

    def _reaching(self, variables: Iterable[ir.Var], is_exact: bool = False) -> set[str | None]:
        """Return the arguments that can make variables negative, with None if anything else can.

        If `is_exact`, the search ends at the first None.
        """
        names: set[str | None] = set()
        pending, seen = list(variables), set()
        while pending and not (is_exact and None in names):
            if (variable := pending.pop()).name in seen:
                continue
            seen.add(variable.name)
            if isinstance(name := self.origin(variable), str):
                names.add(name)
                continue
            inputs, is_complete = self._inputs(variable)
            pending += [*inputs, *(each.value for each in self.writes.get(variable.name, []))]
            if not is_complete:
                names.add(None)
        return names

    def _inputs(self, variable: ir.Var) -> _Inputs:
        """Return what a variable is computed from, apart from what is written to it."""
        value: Any = self._values.get(variable.name)
        if isinstance(value, ir.Var):
            return [value], True
        kind = operation(value)
        is_item = kind == "static_getitem" and isinstance(value.index, int)
        if is_item and (inputs := self._item_inputs(value.value, value.index)):
            return inputs
        if whole := self._whole(value):
            return [whole], True
        if kind in ("binop", "inplace_binop"):
            is_arithmetic = (value.fn if kind == "binop" else value.immutable_fn) in _ARITHMETIC
            return [value.lhs, value.rhs] if is_arithmetic else [], False
        if kind == "call":
            if (call := self._call(value)).is_of(*_NEW_ARRAYS):
                return [], True
            return self._result(variable, None) if call.is_of_helper else ([], False)
        constant = self._integer(variable)
        is_written = kind in ("phi", "build_list", "build_tuple")
        return [], is_written or (constant is not None and constant >= 0)

    def _item_inputs(self, holder: ir.Var, item: int) -> _Inputs | None:
        """Return the inputs of one item of a tuple, if they can be told from the others'."""
        if operation(whole := self._value(holder)) == "exhaust_iter":
            whole = self._value(holder := whole.value)
        if operation(whole) == "build_tuple":
            return whole.items[item:][:1], True
        if operation(whole) == "call" and self._call(whole).is_of_helper:
            return None if self.writes.get(holder.name) else self._result(holder, item)
        while operation(whole) in _ITERATION:
            whole = self._value(whole.value)
        if operation(whole) == "call" and (call := self._call(whole)).is_of(zip, enumerate):
            if call.is_of(zip):
                return call.args[item:][:1], True
            return (call.args[:1], True) if item else ([], False)
        return None

    def _whole(self, value: Any) -> ir.Var | None:
        """Return the variable of which an expression is a part, a view or a conversion."""
        kind = operation(value)
        is_part = kind in (*_ITERATION, "getitem", "static_getitem", "cast")
        if is_part or (kind == "getattr" and value.attr not in _SIZES):
            return value.value
        if kind == "call" and self._keeps_entries(call := self._call(value)) and call.args:
            return call.args[0]
        return None

    def _result(self, variable: ir.Var, item: int | None) -> _Inputs:
        """Return the arguments with data that a helper's result, or an item of it, is made from."""
        if (key := (variable.name, item)) not in self._results:
            self._results[key] = [], False  # in case a loop passes the result back in
            self._results[key] = self._follow_call(self._value(variable), item)
        return self._results[key]

    def _follow_call(self, value: Any, item: int | None) -> _Inputs:
        given = dict([*enumerate(value.args), *value.kws])
        data = {key: each for key, each in given.items() if any(self._reaching([each]))}
        function = user_function(self._call(value).callee) if data else None
        if not function or function.__code__ in self._callers or not (body := _ssa_form(function)):
            return list(data.values()) if len(data) == len(given) else [], False
        flow = DataFlow(body, data, self._callers)
        names = flow._reaching(flow._returned(item))
        if item is None and len(data) == len(given) and None in names:
            return list(data.values()), False  # its result depends on the data alone
        tests = [x.cond for block in body.blocks.values() for x in block.find_insts(ir.Branch)]
        arguments = dict(enumerate(body.arg_names))
        inputs = [
            each
            for key, each in data.items()
            if (name := arguments.get(key, key)) in names
            and not any(flow._tests_sign(test, str(name)) for test in tests)
        ]
        return inputs, len(inputs) == len(names)

    def _returned(self, item: int | None) -> Iterator[ir.Var]:
        for block in self.function.blocks.values():
            for statement in block.find_insts(ir.Return):
                cast = self._value(statement.value)
                result = cast.value if operation(cast) == "cast" else statement.value
                if item is not None and operation(whole := self._value(result)) == "build_tuple":
                    yield from whole.items[item:][:1]
                else:
                    yield result

    def _record_writes(self, block: ir.Block, statement: ir.Stmt) -> None:
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            self._record_store(statement.target, Write(block, statement, statement.value))
        if not isinstance(statement, ir.Assign):
            return
        value: Any = statement.value
        kind, items, writes = operation(value), [], []
        if kind == "phi":
            for label, each in zip(value.incoming_blocks, value.incoming_values, strict=True):
                if isinstance(each, ir.Var):
                    before = self.function.blocks[label]
                    writes.append(Write(before, before.terminator, each, replaces_all=True))
        elif kind in ("build_list", "build_tuple"):
            items = value.items
        elif kind == "call" and (call := self._call(value)).is_of(*_FILLING):
            items = [*call.args[1:2], *(each for key, each in value.kws if key == "fill_value")]
        elif kind == "call" and isinstance(call.callee, str) and call.callee in _STORING_METHODS:
            self._record_store(call.args[0], Write(block, statement, call.args[-1]))
        writes += [Write(block, statement, each, not k) for k, each in enumerate(items)]
        self.writes.setdefault(statement.target.name, []).extend(writes)

    def _record_store(self, target: ir.Var, write: Write) -> None:
        """Record a write to a container, and to any that it may be a view or another name of."""
        pending, seen = [target], set()
        while pending:
            if (name := pending.pop().name) in seen:
                continue
            seen.add(name)
            self.writes.setdefault(name, []).append(write)
            value: Any = self._values.get(name)
            bases = value.incoming_values if operation(value) == "phi" else [self._whole(value)]
            pending += [each for each in (value, *bases) if isinstance(each, ir.Var)]

    def _tests_sign(self, variable: ir.Var, name: str) -> bool:
        value = self._value(variable)
        if operation(value) == "unary":
            return self._tests_sign(value.value, name)
        if operation(value) == "call" and (call := self._call(value)).is_of(bool) and call.args:
            return self._tests_sign(call.args[0], name)
        if operation(value) != "binop" or value.fn not in _COMPARISONS:
            return False
        sides = value.lhs, value.rhs
        has_limit = any(self._integer(side) in (0, -1) for side in sides)
        return has_limit and any(name in self._reaching([side]) for side in sides)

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


def _ssa_form(function: FunctionType) -> ir.FunctionIR | None:
    try:
        body = ssa.reconstruct_ssa(compiler.run_frontend(function))
    except (errors.NumbaError, errors.UnsupportedBytecodeError):
        return None  # the fault is reported when the helper is compiled
    body._definitions = ir_utils.build_definitions(body.blocks)
    return body


def _has_missing_codes(value: Any) -> bool:
    """Tell whether a global is an array of labels, which repeat, rather than of positions."""
    if not (isinstance(value, np.ndarray) and value.dtype.kind == "i" and (value < 0).any()):
        return False
    codes = value[value >= 0]
    return np.unique(codes).size < codes.size
