"""Helpers for the passes over Numba's own IR."""

from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import ir, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass

UNKNOWN = object()


def function_pass(run: Callable[[Any], None]) -> Any:
    """Turn a function of the compiler's state into a Numba pass, which may change the IR."""

    @register_pass(mutates_CFG=True, analysis_only=False)
    class Pass(FunctionPass):
        _name = f"probad_{run.__name__}"

        def __init__(self) -> None:  # abstract in Numba
            super().__init__()

        def run_pass(self, state: Any) -> bool:
            run(state)
            state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
            return True

    return Pass


def assignments(function: ir.FunctionIR) -> Iterator[tuple[ir.Block, ir.Assign]]:
    for block in function.blocks.values():
        for statement in list(block.find_insts(ir.Assign)):
            yield block, statement


def definition(function: ir.FunctionIR, variable: ir.Var) -> Any:
    """Return the expression that defines a variable, or None if it is assigned more than once."""
    return ir_utils.guard(ir_utils.get_definition, function, variable)


def operation(value: Any) -> str | None:
    return value.op if isinstance(value, ir.Expr) else None


def named_object(function: ir.FunctionIR, value: Any) -> Any:
    """Return the Python object of a global name, or of a dotted one such as `np.add.reduce`."""
    if isinstance(value, ir.Global | ir.FreeVar):
        return value.value
    if operation(value) == "getattr":
        owner = named_object(function, definition(function, value.value))
        if isinstance(owner, ModuleType | np.ufunc):
            return getattr(owner, value.attr, UNKNOWN)
    return UNKNOWN


def position(block: ir.Block, statement: ir.Stmt) -> int:
    """Find a statement in its block by identity, since similar statements compare equal."""
    return next(index for index, other in enumerate(block.body) if other is statement)


def call_before(
    block: ir.Block, statement: ir.Stmt, callee: Any, args: list[ir.Var], keywords: Any = ()
) -> ir.Var:
    """Insert a call before a statement, and return the temporary that holds its result."""
    loc, at = statement.loc, position(block, statement)
    name, result = block.scope.make_temp(loc), block.scope.make_temp(loc)
    block.body.insert(at, ir.Assign(ir.Global(callee.__name__, callee, loc), name, loc))
    block.body.insert(at + 1, ir.Assign(ir.Expr.call(name, list(args), keywords, loc), result, loc))
    return result


def identity(value: Any) -> Any:
    return value
