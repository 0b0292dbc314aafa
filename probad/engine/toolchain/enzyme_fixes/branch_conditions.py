"""A pass that puts on the tape the branch conditions that are unsafe to recompute."""

from ..cfg import ControlFlowGraph, DefUse
from ..ir import Module

_MAY_TRAP = ("load", "sdiv", "udiv", "srem", "urem")


def cache_branch_conditions(module: Module) -> None:
    """Make Enzyme cache each branch condition that depends on a load or an integer division.

    To tell which of three predecessors led to a block, a reverse sweep evaluates two conditions,
    even where the first guarded the second. A load in the second then has an index that was never
    checked, or never put on the tape.
    """
    for function in module.functions:
        cfg, chains = ControlFlowGraph(function), DefUse(function.instructions())
        unsafe = chains.dependents(each.result for each in function.instructions(*_MAY_TRAP))
        returning = cfg.returning()
        branches = (label for label in returning if returning.issuperset(cfg.successors[label]))
        for condition in unsafe.intersection(cfg.blocks[label].condition for label in branches):
            chains.definitions[condition].attach("enzyme_mustcache", "!{}")
