"""Helpers for the passes over Numba's own IR."""

from collections import Counter
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import analysis, ir, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass

UNKNOWN = object()
_HAS_EFFECT = ("call", "inplace_binop", "iternext", "exhaust_iter")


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


def assign_before(block: ir.Block, statement: ir.Stmt, value: Any) -> ir.Var:
    """Evaluate an expression before a statement, and return the temporary that holds it."""
    result = block.scope.make_temp(statement.loc)
    block.body.insert(position(block, statement), ir.Assign(value, result, statement.loc))
    return result


def call_before(
    block: ir.Block, statement: ir.Stmt, callee: Any, args: list[ir.Var], keywords: Any = ()
) -> ir.Var:
    """Insert a call before a statement, and return the temporary that holds its result."""
    loc = statement.loc
    name = assign_before(block, statement, ir.Global(callee.__name__, callee, loc))
    return assign_before(block, statement, ir.Expr.call(name, list(args), keywords, loc))


def read_by(statement: ir.Stmt) -> list[ir.Var]:
    node = statement.value if isinstance(statement, ir.Assign) else statement
    if isinstance(node, ir.Var):
        return [node]
    return node.list_vars() if isinstance(node, ir.Inst) else []


def source_name(variable: ir.Var) -> str:
    """Return a variable's name in the source, without the number of its version."""
    return variable.name.partition(".")[0]


def live_after(blocks: dict[int, ir.Block]) -> Iterator[tuple[ir.Stmt, set[str]]]:
    """Yield each statement, and the variables whose values may be read after it."""
    graph, uses = analysis.compute_cfg_from_blocks(blocks), analysis.compute_use_defs(blocks)
    at_start = analysis.compute_live_map(graph, blocks, uses.usemap, uses.defmap)
    for label, block in blocks.items():
        live = {name for successor, _ in graph.successors(label) for name in at_start[successor]}
        for statement in reversed(block.body):
            yield statement, live
            if isinstance(statement, ir.Assign):
                live.discard(statement.target.name)
            live.update(variable.name for variable in read_by(statement))


def add_block(function: ir.FunctionIR, like: ir.Block, body: list[ir.Stmt]) -> int:
    """Add a block to a function, and return its label."""
    label = max(function.blocks) + 1
    function.blocks[label] = ir.Block(like.scope, like.loc)
    function.blocks[label].body = body
    return label


def tidy_blocks(function: ir.FunctionIR) -> None:
    """Remove unreachable blocks, join those that follow each other, and number them in order."""
    for label in analysis.compute_cfg_from_blocks(function.blocks).dead_nodes():
        del function.blocks[label]
    ir_utils.merge_adjacent_blocks(function.blocks)
    function.blocks = dict(sorted(ir_utils.rename_labels(function.blocks).items()))


def remove_unused(function: ir.FunctionIR) -> None:
    """Remove unused names, constants and tuples, with the expressions that only those read.

    Numba's own pass would also remove a write to an array that only a closure reads.
    """
    everything = [each for block in function.blocks.values() for each in block.body]
    uses = Counter(variable.name for each in everything for variable in read_by(each))
    temporaries: dict[str, list[ir.Assign]] = {}
    for each in everything:
        if isinstance(each, ir.Assign) and each.target.is_temp:
            temporaries.setdefault(each.target.name, []).append(each)
    pending = [
        each
        for name, found in temporaries.items()
        for each in found
        if not uses[name] and not isinstance(each.value, ir.Yield)
        if operation(each.value) in (None, "build_tuple", "getattr")
    ]
    removed = set()
    while pending:
        if operation((each := pending.pop()).value) not in _HAS_EFFECT:
            removed.add(id(each))
            for variable in read_by(each):
                uses[variable.name] -= 1
                pending += [] if uses[variable.name] else temporaries.get(variable.name, [])
    for block in function.blocks.values():
        block.body[:] = [each for each in block.body if id(each) not in removed]


def identity(value: Any) -> Any:
    return value
