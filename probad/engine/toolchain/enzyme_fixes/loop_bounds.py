"""Passes that hide from Enzyme parts of the exit tests of counted loops."""

from .. import markers
from ..cfg import ControlFlowGraph, DefUse
from ..enzyme import differentiated
from ..ir import Function, Instruction, Module


def hide_loop_bounds(module: Module) -> None:
    """Make opaque each ordered comparison of an induction variable that exits its loop.

    Enzyme rewrites `i < n` as `i != n`, so the loop runs on if `n` falls below `i` or starts below
    it. LLVM has already made that rewrite wherever it is sound.
    """
    for function in module.functions:
        counters, names = _counters_by_exit_condition(function), function.fresh_names("bound")
        for test in function.instructions("icmp"):
            if test.result in counters and test.flags[-1] not in ("eq", "ne"):
                compared = [operand.value for operand in test.operands if operand.is_local]
                if len(compared) == 2 and counters[test.result].intersection(compared):
                    markers.hide_condition(test, next(names))
                    module.declare(markers.HIDE)


def hide_merged_bounds(module: Module) -> None:
    """Make opaque each integer phi outside the loops that the test of a loop depends on.

    Enzyme recomputes such a phi by new branches wherever it needs the trip count, and leaves a
    block unfinished if that is while it reverses a join of three edges.
    """
    for function in differentiated(module, "reverse"):
        cfg, chains = ControlFlowGraph(function), DefUse(function.instructions())
        returning = cfg.returning()
        in_loops = {label for body in cfg.loops.values() for label in body}
        tests = {
            cfg.blocks[label].condition
            for body in cfg.loops.values()
            for label in body
            if returning.intersection(cfg.successors[label]).difference(body)
        }
        names = function.fresh_names("merged")
        for phi in function.instructions("phi"):
            if phi.type != "i64" or phi.block.label in in_loops:
                continue
            if not tests.isdisjoint(chains.dependents([phi.result], lambda x: x.opcode != "load")):
                result, phi.result = phi.result, next(names)
                first = next(x for x in phi.block.instructions if x.opcode != "phi")
                first.insert_before(f"{result} = call i64 @probad.pin(i64 {phi.result})")
                module.declare(f"declare i64 @probad.pin(i64) {markers.IMMOVABLE}")


def _counters_by_exit_condition(function: Function) -> dict[str, set[str]]:
    """Map each condition that exits a loop to the loop's integer phis and their increments."""
    cfg, counters = ControlFlowGraph(function), dict[str, set[str]]()
    if not cfg.loops:
        return counters
    returning = cfg.returning()
    increments = {add.result: _incremented(add) for add in function.instructions("add")}
    for header, body in cfg.loops.items():
        in_header = cfg.blocks[header].instructions
        phis = {x.result for x in in_header if x.opcode == "phi" and x.type.startswith("i")}
        own = phis | {name for name, base in increments.items() if base in phis}
        for label in body:
            if returning.intersection(cfg.successors[label]).difference(body):
                counters.setdefault(cfg.blocks[label].condition, set()).update(own)
    return counters


def _incremented(add: Instruction) -> str:
    """Return the value to which `add` adds a constant, or an empty string."""
    base, step = add.operands
    return base.value if step.value.lstrip("-").isdigit() else ""
