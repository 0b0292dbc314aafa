"""A limit on Numba's fusion of array expressions, where fusion would change the result."""

import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import ir

from probad.engine.frontend import statements
from probad.engine.frontend.closures import is_users
from probad.engine.frontend.containers.aggregates import AGGREGATES


@statements.function_pass
def limit_fusion(state: Any) -> None:
    """Assign each such subexpression to a second name, through which Numba does not fuse."""
    type_of = state.typemap
    for block, part in statements.assignments(state.func_ir):
        result = type_of[part.target.name]
        is_part = statements.operation(part.value) in ("binop", "unary", "call")
        if not (is_part and part.target.is_temp and isinstance(result, types.Array)):
            continue
        after = statements.position(block, part) + 1
        # NumPy's sum of masks is their `or`. Inside the loop it would be a count.
        is_union = result.dtype == types.boolean and _is_sum(part.value, type_of)
        # Nor would a narrow integer wrap around there.
        is_narrow = isinstance(result.dtype, types.Integer) and result.dtype.bitwidth < 64
        if (
            is_union
            or is_narrow
            or _may_change_before_use(part.target, block.body[after:], type_of)
        ):
            first_name = block.scope.make_temp(part.loc)
            type_of[first_name.name] = result
            block.body.insert(after, ir.Assign(first_name, part.target, part.loc))
            part.target = first_name


def _is_sum(value: ir.Expr, type_of: Any) -> bool:
    if value.op == "call":
        return getattr(type_of[value.func.name], "typing_key", None) is np.add
    return value.fn is operator.add


def _may_change_before_use(part: ir.Var, rest: list[ir.Stmt], type_of: Any) -> bool:
    """Detect a call that may write to an operand first, as in `(state + 1) * advance(state)`."""
    for statement in rest:
        if any(variable.name == part.name for variable in statement.list_vars()):
            return False
        value = getattr(statement, "value", None)  # an inlined function's statements are here too
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            return True
        kind = statements.operation(value)
        if kind == "inplace_binop" or (kind == "call" and _may_write(value, type_of)):
            return True
    return False


def _may_write(call: Any, type_of: Any) -> bool:
    """Tell whether a call runs a user's function, or is given one, which can reach an array."""
    given = [type_of[variable.name] for variable in call.list_vars()]
    return any(map(is_users, given)) and any(
        typ.mutable if isinstance(typ, types.Array) else isinstance(typ, AGGREGATES | types.List)
        for typ in given
    )
