"""Reading and adding statements of Numba's own IR, before it has types."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import ir, ir_utils

UNKNOWN = object()


def assignments(function: ir.FunctionIR) -> Iterator[tuple[ir.Block, ir.Assign]]:
    for block in function.blocks.values():
        for statement in list(block.find_insts(ir.Assign)):
            yield block, statement


def definition(function: ir.FunctionIR, variable: ir.Var) -> Any:
    """What a variable holds, or None if it is assigned more than once."""
    return ir_utils.guard(ir_utils.get_definition, function, variable)


def operation(value: Any) -> str | None:
    return value.op if isinstance(value, ir.Expr) else None


def named_object(function: ir.FunctionIR, value: Any) -> Any:
    """The Python object behind a global name or a dotted one such as `np.add.reduce`."""
    if isinstance(value, ir.Global | ir.FreeVar):
        return value.value
    if operation(value) == "getattr":
        owner = named_object(function, definition(function, value.value))
        if isinstance(owner, ModuleType | np.ufunc):
            return getattr(owner, value.attr, UNKNOWN)
    return UNKNOWN


def position(block: ir.Block, statement: ir.Stmt) -> int:
    """By identity, since statements that look alike compare equal."""
    return next(index for index, other in enumerate(block.body) if other is statement)


def insert_before(block: ir.Block, statement: ir.Stmt, value: Any) -> ir.Var:
    """Compute a value into a new temporary."""
    variable = block.scope.make_temp(statement.loc)
    block.body.insert(position(block, statement), ir.Assign(value, variable, statement.loc))
    return variable


def call_before(block: ir.Block, statement: ir.Stmt, callee: Any, args: list[ir.Var]) -> ir.Var:
    name = insert_before(block, statement, ir.Global(callee.__name__, callee, statement.loc))
    return insert_before(block, statement, ir.Expr.call(name, args, (), statement.loc))


def note_changes(function: ir.FunctionIR) -> None:
    function._definitions = ir_utils.build_definitions(function.blocks)
