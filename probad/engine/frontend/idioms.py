"""A pass that rewrites common NumPy idioms into forms that Numba can type."""

import math
import operator
from typing import Any

import numpy as np
from numba.core import ir

from probad.engine.frontend import statements
from probad.engine.frontend.containers.sequences import empty_list_of_floats, require_same_lengths
from probad.engine.frontend.integers import exact_count
from probad.engine.frontend.overloads import is_ufunc_method
from probad.engine.frontend.statements import definition, identity, named_object, operation

_NUMBERS = (bool, int, float, complex)
_STACKS = (np.stack, np.hstack, np.vstack, np.dstack, np.column_stack)
_SEQUENCE_FUNCTIONS = (np.array, np.asarray, np.concatenate, np.select, *_STACKS)
_SHAPE_FIRST = (np.zeros, np.ones, np.empty, np.full)
_SHAPE_SECOND = (np.reshape, np.tile, np.transpose, np.broadcast_to)


@statements.function_pass
def rewrite_idioms(state: Any) -> None:
    function = state.func_ir
    for block, statement in statements.assignments(function):
        value = statement.value
        if is_ufunc_method(method := named_object(function, value)):
            name = f"np.{method.__self__.__name__}.{method.__name__}"
            statement.value = ir.Global(name, method, statement.loc)
        elif operation(value) == "call":
            _rewrite_arguments(function, block, statement)
        elif operation(value) == "static_getitem":
            _unpack_empty_list(function, statement)
        elif operation(value) == "getitem":
            _join_by_index(function, block, statement)
        elif operation(value) == "build_list":
            _type_empty_lists(function, value.items)
        elif operation(value) == "binop" and value.fn is operator.pow:
            _square_without_root(function, statement)
        elif operation(value) == "binop" and value.fn is operator.mod:
            _require_exact_count(function, block, statement)


def _rewrite_arguments(function: ir.FunctionIR, block: ir.Block, statement: ir.Assign) -> None:
    call = statement.value
    name = definition(function, call.func)
    callee = named_object(function, name)
    is_astype = operation(name) == "getattr" and name.attr == "astype"
    if is_astype or getattr(callee, "__module__", None) == "numpy":
        for variable in call.list_vars():
            if variable is not call.func:
                _type_to_dtype(function, variable)
    if operation(name) == "getattr" and name.attr == "append":
        _type_empty_lists(function, call.args)
    if callee is zip and call.kws and not call.vararg:
        _check_strictly(function, block, statement)
    if callee is np.array:
        call.kws = [(k, v) for k, v in call.kws if (k, _constant(function, v)) != ("copy", True)]
    method = name.attr if operation(name) == "getattr" and callee is statements.UNKNOWN else None
    if method in ("reshape", "transpose") or any(callee is each for each in _SHAPE_FIRST):
        for shape in (*call.args[:1], *(value for key, value in call.kws if key == "shape")):
            _list_to_tuple(function, shape)
    if any(callee is each for each in _SHAPE_SECOND) and len(call.args) > 1:
        _list_to_tuple(function, call.args[1])
    if callee is np.einsum:  # the order of contraction is always chosen here
        call.kws = [(key, value) for key, value in call.kws if key != "optimize"]
    if callee is np.tensordot or callee is np.roll:
        for axes in (*call.args[1 + (callee is np.tensordot) :], *dict(call.kws).values()):
            _list_to_tuple(function, axes)
            _make_literal(function, axes)
    for index, argument in enumerate(call.args):
        if any(callee is each for each in _SEQUENCE_FUNCTIONS):
            _list_to_tuple(function, argument)
        if isinstance(callee, np.ufunc) and _list_to_tuple(function, argument):
            call.args[index] = statements.call_before(block, statement, np.array, [argument])
        elif callee is np.array and index == 0 and (len(call.args) > 1 or not argument.is_temp):
            # Numba would make a named list an array for all its uses, and ignore a dtype here.
            call.args[index] = statements.call_before(block, statement, identity, [argument])


def _inline_value(function: ir.FunctionIR, variable: ir.Var) -> Any:
    """Return the value of an argument that is written out in the call, and has no other use."""
    values = function._definitions[variable.name]
    return values[0] if variable.is_temp and len(values) == 1 else None


def _type_to_dtype(function: ir.FunctionIR, variable: ir.Var) -> None:
    """Replace a Python type by NumPy's, as in `np.zeros(3, int)`."""
    name = _inline_value(function, variable)
    if isinstance(name, ir.Global) and any(name.value is kind for kind in _NUMBERS):
        name.value = np.dtype(name.value).type
        name.name = f"np.{name.value.__name__}"


def _list_to_tuple(function: ir.FunctionIR, variable: ir.Var) -> bool:
    """Replace a list display by a tuple, which needs no heap and may hold arrays."""
    display = _inline_value(function, variable)
    if operation(display) not in ("build_list", "build_tuple") or not display.items:
        return False
    display.op = "build_tuple"
    for item in display.items:
        _list_to_tuple(function, item)
    return True


def _constant(function: ir.FunctionIR, variable: ir.Var) -> Any:
    value = definition(function, variable)
    return value.value if isinstance(value, ir.Const) else statements.UNKNOWN


def _check_strictly(function: ir.FunctionIR, block: ir.Block, statement: ir.Assign) -> None:
    call = statement.value
    if isinstance(is_strict := _constant(function, call.kws[0][1]), bool):
        call.kws = ()
    if is_strict is True:
        given = statements.assign_before(
            block, statement, ir.Expr.build_tuple(list(call.args), call.loc)
        )
        statements.call_before(block, statement, require_same_lengths, [given])


def _join_by_index(function: ir.FunctionIR, block: ir.Block, statement: ir.Assign) -> None:
    """Rewrite `np.r_[a, b]` and `np.c_[a, b]`."""
    name, parts = definition(function, statement.value.value), statement.value.index
    joiner, display = named_object(function, name), _inline_value(function, parts)
    if (joiner is np.r_ or joiner is np.c_) and operation(display) == "build_tuple":
        _list_to_tuple(function, parts)
        callee = join_rows if joiner is np.r_ else np.column_stack
        statement.value = statements.call_before(block, statement, callee, [parts])
        for _, other in statements.assignments(function):
            if other.value is name:
                other.value = ir.Const(None, other.loc)


def join_rows(parts: Any) -> Any:
    """Return `np.r_[parts]`. `language/manipulation.py` compiles it."""
    return np.r_[parts]


def _make_literal(function: ir.FunctionIR, variable: ir.Var) -> None:
    """Make the inner tuples of `((1,), (0,))` globals, whose integers Numba types as constants."""
    display = _inline_value(function, variable)
    items = {item.name for item in display.items} if operation(display) == "build_tuple" else ()
    for _, statement in statements.assignments(function) if items else ():
        if statement.target.name in items and isinstance(statement.value, ir.Const):
            statement.value = ir.Global("axes", statement.value.value, statement.loc)


def _unpack_empty_list(function: ir.FunctionIR, statement: ir.Assign) -> None:
    """Make `[]` in place in `a, b, c, d = [], ...`, since Numba infers no type through a tuple."""
    unpacking = _inline_value(function, statement.value.value)
    display: Any = (
        _inline_value(function, unpacking.value) if operation(unpacking) == "exhaust_iter" else None
    )
    if operation(display) == "build_tuple" and len(display.items) == unpacking.count:
        empty = _inline_value(function, display.items[statement.value.index])
        if operation(empty) == "build_list" and not empty.items:
            statement.value, empty.op = ir.Expr.build_list([], statement.loc), "build_tuple"


def _type_empty_lists(function: ir.FunctionIR, items: list[ir.Var]) -> None:
    """Make `[]` within another list one of floats, since Numba infers no type through an index."""
    displays = [_inline_value(function, each) for each in items]
    if empty := {
        id(each) for each in displays if operation(each) == "build_list" and not each.items
    }:
        for block, statement in statements.assignments(function):
            if id(statement.value) in empty:
                statement.value = statements.call_before(block, statement, empty_list_of_floats, [])


def _require_exact_count(function: ir.FunctionIR, block: ir.Block, statement: ir.Assign) -> None:
    """Check the count in `math.comb(n, k) % m`, which is a float and may have been rounded."""
    remainder, count = statement.value, definition(function, statement.value.lhs)
    if operation(count) == "call":
        callee = named_object(function, definition(function, count.func))
        if any(callee is each for each in (math.comb, math.perm, math.factorial)):
            remainder.lhs = statements.call_before(block, statement, exact_count, [remainder.lhs])


def _square_without_root(function: ir.FunctionIR, power: ir.Assign) -> None:
    """Rewrite `np.linalg.norm(x) ** 2`, whose square root has no Hessian at 0."""
    exponent, base = definition(function, power.value.rhs), definition(function, power.value.lhs)
    if not (isinstance(exponent, ir.Const) and exponent.value == 2 and operation(base) == "call"):
        return
    callee = named_object(function, definition(function, base.func))
    # An array with a name may be written to between the root and the power.
    if callee is np.linalg.norm and not base.vararg and _is_only_read(function, base):
        for block, statement in statements.assignments(function):
            if statement.value is base:
                power.value = statements.call_before(
                    block, statement, squared_norm, base.args, base.kws
                )


def _is_only_read(function: ir.FunctionIR, value: ir.Expr) -> bool:
    """Return whether a value is used in nothing but arithmetic, under any of its names."""
    for block in function.blocks.values():
        for statement in block.body:
            given = getattr(statement, "value", None)
            is_assignment = isinstance(statement, ir.Assign)
            if is_assignment and (isinstance(given, ir.Var) or given is value):
                continue
            is_used = any(definition(function, each) is value for each in statement.list_vars())
            if is_used and operation(given) not in ("binop", "unary"):
                return False
    return True


def squared_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    """Square a norm. `language/linear_algebra.py` compiles the Euclidean one without a root."""
    return np.linalg.norm(x, ord, axis, keepdims) ** 2
