"""An analysis of which calls in a function are given something that depends on an argument."""

from types import FunctionType
from typing import Any

from numba.core import ir

from probad.engine.frontend import statements
from probad.engine.frontend.statements import UNKNOWN, definition, operation
from probad.engine.frontend.syntax.translation import translate
from probad.engine.snapshot import user_function


def dependent_callees(function: FunctionType, position: int) -> list[Any]:
    """Return the functions that may be so called, with `UNKNOWN` for one with no global name."""
    code = translate(function)
    everything = [each for block in code.blocks.values() for each in block.body]
    arguments = (s for _, s in statements.assignments(code) if isinstance(s.value, ir.Arg))
    dependent = {each.target.name for each in arguments if each.value.index == position}
    callees, count = list[Any](), 0
    while count != len(dependent):
        callees, count = [], len(dependent)
        for statement in everything:
            if dependent.isdisjoint(each.name for each in statements.read_by(statement)):
                continue
            written = [statement.target] if hasattr(statement, "target") else []
            if isinstance(statement, ir.SetItem | ir.StaticSetItem):
                written += _owners(code, statement.target)
            elif isinstance(statement, ir.Assign) and operation(call := statement.value) == "call":
                named = definition(code, call.func)
                callee = statements.named_object(code, named)
                if callee is UNKNOWN and operation(named) == "getattr":  # a method of an array
                    written += _owners(code, call.func)
                    continue
                callees.append(callee)
                is_helper = isinstance(callee, FunctionType) and user_function(callee)
                if callee is UNKNOWN or is_helper:  # it may write to any argument
                    written += call.args
            dependent |= {each.name for each in written if isinstance(each, ir.Var)}
    return callees


def _owners(code: ir.FunctionIR, variable: ir.Var) -> list[ir.Var]:
    """Return the variables of which one is a view or an attribute."""
    value = definition(code, variable)
    if operation(value) not in ("getattr", "getitem", "static_getitem"):
        return []
    return [value.value, *_owners(code, value.value)]
