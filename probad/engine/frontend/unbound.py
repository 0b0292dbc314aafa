"""A pass that makes reading an unassigned variable raise, as in Python. Numba would give 0."""

import heapq
from typing import Any

from numba.core import analysis, ir

from probad.engine.frontend import statements


@statements.function_pass
def check_unbound(state: Any) -> None:
    """Give each possibly unbound variable a flag, which assignments set and reads test."""
    function = state.func_ir
    reads = _possibly_unbound_reads(function.blocks)
    entry = function.blocks[min(function.blocks)]
    names = sorted({name for _, name in reads})
    flags = {name: entry.scope.redefine(f"{name}$is_set", entry.loc) for name in names}
    for block, statement in statements.assignments(function):
        if flag := flags.get(statement.target.name):
            after = statements.position(block, statement) + 1
            block.body.insert(after, _assign(flag, True, statement.loc))
    for flag in flags.values():
        entry.prepend(_assign(flag, False, entry.loc))
    for statement, name in reads:
        _raise_unless(function, flags[name], statement, name)


def _assign(flag: ir.Var, value: bool, loc: ir.Loc) -> ir.Assign:
    return ir.Assign(ir.Const(value, loc, use_literal_type=False), flag, loc)


def _raise_unless(function: ir.FunctionIR, flag: ir.Var, read: ir.Stmt, name: str) -> None:
    """Split the block before a statement, with a branch to a block that raises."""
    blocks, loc = function.blocks, read.loc
    block, position = next(
        (block, position)
        for block in blocks.values()
        for position, statement in enumerate(block.body)
        if statement is read
    )
    rest, failure = max(blocks) + 1, max(blocks) + 2
    blocks[rest], blocks[failure] = ir.Block(block.scope, loc), ir.Block(block.scope, loc)
    blocks[rest].body = block.body[position:]
    block.body[position:] = [ir.Branch(flag, rest, failure, loc)]
    message = f"the variable '{name.partition('.')[0]}' is read before it is given a value"
    blocks[failure].append(ir.StaticRaise(UnboundLocalError, (message,), loc))


def _possibly_unbound_reads(blocks: dict[int, ir.Block]) -> list[tuple[ir.Stmt, str]]:
    reads = []
    for label, known in _definitely_assigned(blocks).items():
        for statement in blocks[label].body:
            for variable in statements.read_by(statement):
                if not variable.is_temp and variable.name not in known:
                    reads.append((statement, variable.name))
                    known.add(variable.name)
            if isinstance(statement, ir.Assign):
                known.add(statement.target.name)
    return reads


def _definitely_assigned(blocks: dict[int, ir.Block]) -> dict[int, set[str]]:
    """Find the variables that are definitely assigned at the start of each block."""
    graph, assigned = analysis.compute_cfg_from_blocks(blocks), analysis.compute_use_defs(blocks)
    known: dict[int, set[str]] = {graph.entry_point(): set()}
    pending = [graph.entry_point()]
    while pending:
        label = heapq.heappop(pending)  # in the order of the source, few blocks are visited twice
        at_end = known[label] | {name for name in assigned.defmap[label] if name[0] != "$"}
        for successor, _ in graph.successors(label):
            narrowed = known.get(successor, at_end) & at_end
            if narrowed != known.get(successor):
                known[successor] = narrowed
                heapq.heappush(pending, successor)
    return known
