"""Reading a variable that no branch has set raises, as in Python. Numba would give 0."""

from typing import Any

from numba.core import analysis, ir
from numba.core.compiler_machinery import FunctionPass, register_pass

from probad.engine.frontend import statements


@register_pass(mutates_CFG=True, analysis_only=False)
class CheckUnbound(FunctionPass):
    """Gives each doubtful variable a flag, which is set with it and tested where it is read."""

    _name = "probad_unbound"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        reads = _doubtful_reads(function.blocks)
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
        statements.note_changes(function)
        return bool(reads)


def _assign(flag: ir.Var, value: bool, place: ir.Loc) -> ir.Assign:
    return ir.Assign(ir.Const(value, place, use_literal_type=False), flag, place)


def _raise_unless(function: ir.FunctionIR, flag: ir.Var, read: ir.Stmt, name: str) -> None:
    """Split the block before a statement, with a branch to a block that raises."""
    blocks, place = function.blocks, read.loc
    block, position = next(
        (block, position)
        for block in blocks.values()
        for position, statement in enumerate(block.body)
        if statement is read
    )
    rest, failure = max(blocks) + 1, max(blocks) + 2
    blocks[rest], blocks[failure] = ir.Block(block.scope, place), ir.Block(block.scope, place)
    blocks[rest].body = block.body[position:]
    block.body[position:] = [ir.Branch(flag, rest, failure, place)]
    message = f"the variable '{name.partition('.')[0]}' is read before it is given a value"
    blocks[failure].append(ir.StaticRaise(UnboundLocalError, (message,), place))


def _doubtful_reads(blocks: dict[int, ir.Block]) -> list[tuple[ir.Stmt, str]]:
    reads = []
    for label, known in _set_on_every_path(blocks).items():
        for statement in blocks[label].body:
            is_assignment = isinstance(statement, ir.Assign)
            for variable in _read_by(statement.value if is_assignment else statement):
                if not variable.is_temp and variable.name not in known:
                    reads.append((statement, variable.name))
                    known.add(variable.name)
            if is_assignment:
                known.add(statement.target.name)
    return reads


def _read_by(node: Any) -> list[ir.Var]:
    if isinstance(node, ir.Var):
        return [node]
    return node.list_vars() if isinstance(node, ir.Inst) else []


def _set_on_every_path(blocks: dict[int, ir.Block]) -> dict[int, set[str]]:
    """For each block, the variables that certainly have a value at its start."""
    graph, assigned = analysis.compute_cfg_from_blocks(blocks), analysis.compute_use_defs(blocks)
    known: dict[int, set[str]] = {graph.entry_point(): set()}
    pending = [graph.entry_point()]
    while pending:
        label = pending.pop()
        at_end = known[label] | assigned.defmap[label]
        for successor, _ in graph.successors(label):
            narrowed = known.get(successor, at_end) & at_end
            if narrowed != known.get(successor):
                known[successor] = narrowed
                pending.append(successor)
    return known
