"""Conversions of lists and tuples that Python and NumPy make without being asked.

A call is typed as if its arguments were converted, and Numba's lowering then casts them.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from numba import types
from numba.core import ir, utils

from probad.engine.frontend import statements
from probad.engine.frontend.closures import is_users

_NUMBERS = types.Number | types.Boolean
_IN_PLACE = set(utils.INPLACE_BINOPS_TO_OPERATORS.values())
_BINARY = {*utils.BINOPS_TO_OPERATORS.values()} - {operator.is_, operator.is_not, operator.contains}

Arguments = tuple[tuple[types.Type, ...], dict[str, types.Type]]


def array_type(context: Any, typ: types.Type) -> types.Array | None:
    """Return the type that `np.array` would give a list or a tuple, if it is one of numbers."""
    if not isinstance(typ, types.List | types.BaseTuple):
        return None
    items = [typ.dtype] if isinstance(typ, types.List) else map(types.unliteral, typ)
    parts = [array_type(context, each) or each for each in items]
    if not all(isinstance(each, _NUMBERS | types.Array) for each in parts):
        return None
    if len(ranks := {getattr(each, "ndim", 0) for each in parts}) != 1:
        return None
    kind = context.unify_types(*(getattr(each, "dtype", each) for each in parts))
    return types.Array(kind, ranks.pop() + 1, "C") if isinstance(kind, _NUMBERS) else None


def alternatives(context: Any, function: Any, args: Any, kws: Any) -> Iterator[Arguments]:
    """Yield the argument types with which to try a call in the user's code, best first."""
    key, given = getattr(function, "typing_key", function), (tuple(args), dict(kws))
    if not any(isinstance(t, types.List | types.BaseTuple) for t in (*args, *given[1].values())):
        yield args, kws
        return

    def converted(change: Callable[[types.Type], Any], first: int = 0) -> Arguments:
        positional = tuple(change(t) or t if at >= first else t for at, t in enumerate(args))
        return positional, {name: change(typ) or typ for name, typ in given[1].items()}

    def any_sequence(typ: types.Type) -> Any:
        return array_type(context, typ)

    def only_list(typ: types.Type) -> Any:
        return isinstance(typ, types.List) and array_type(context, typ)

    if isinstance(key, np.ufunc) or _is_array_arithmetic(key, args):
        yield converted(any_sequence)
        return
    found = [given]
    if key is operator.setitem:
        found += [converted(any_sequence, 2)] if isinstance(args[0], types.Array) else []
    elif isinstance(key, str) or getattr(key, "__module__", None) in ("builtins", "_operator"):
        found.append(converted(lambda typ: _of_one_type(context, typ)))
    elif not is_users(function):  # which might change the list
        found += [converted(only_list), converted(any_sequence)]
    yield from (each for at, each in enumerate(found) if each not in found[:at])


def _is_array_arithmetic(key: Any, args: Any) -> bool:
    if not (callable(key) and (key in _BINARY or key in _IN_PLACE)):
        return False
    # To a list, += and * mean something else. A float here comes from NumPy, or Python would raise.
    kinds = types.Array if key in (operator.mul, operator.imul) else types.Array | types.Float
    return any(isinstance(typ, kinds) for typ in (args[:1] if key in _IN_PLACE else args))


def _of_one_type(context: Any, typ: types.Type) -> types.UniTuple | None:
    """Return a type in which a tuple such as `(1, 0.5)` can be looped over."""
    if not (isinstance(typ, types.BaseAnonymousTuple | types.BaseNamedTuple) and len(typ)):
        return None
    common = context.unify_types(*map(types.unliteral, typ))
    return None if common is None else types.UniTuple(common, len(typ))


def _as_array(sequence: Any) -> Any:
    return np.array(sequence)


def cast_to_array(context: Any, builder: llvm.IRBuilder, value: Any, old: Any, new: Any) -> Any:
    own: Any = array_type(context.typing_context, old)
    return context.cast(
        builder, context.compile_internal(builder, _as_array, own(old), [value]), own, new
    )


@statements.function_pass
def convert_operands(state: Any) -> None:
    """Give each converted operand a variable, since Numba fuses array expressions without casts."""
    type_of = state.typemap
    for block, statement in statements.assignments(state.func_ir):
        value = statement.value
        if (kind := statements.operation(value)) not in ("binop", "inplace_binop", "call"):
            continue
        operands = list(value.args) if kind == "call" else [value.lhs, value.rhs]
        signature = state.calltypes.get(value)
        for at, (operand, typ) in enumerate(
            zip(operands, signature.args if signature else (), strict=False)
        ):
            if isinstance(type_of[operand.name], types.List | types.BaseTuple) and isinstance(
                typ, types.Array
            ):
                copy: ir.Var = statements.assign_before(block, statement, operand)
                operands[at], type_of[copy.name] = copy, typ
        if kind == "call":
            value.args = operands
        else:
            value.lhs, value.rhs = operands
