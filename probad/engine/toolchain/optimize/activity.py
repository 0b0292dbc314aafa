"""Passes that spare Enzyme's activity analysis a time that is quadratic in a function's length."""

from collections.abc import Iterator

from ..cfg import DefUse, reachable
from ..ir import Function, Instruction, Module

_ARITHMETIC = ("fadd", "fsub", "fmul", "fneg", "phi", "select", "freeze")
_ACTIVE = "enzyme_active"
_FEWEST_VALUES = 200  # below which Enzyme's own search is quick


def mark_active_values(module: Module, fewest: int = _FEWEST_VALUES) -> None:
    """Mark the arithmetic on a chain from a sweep's inputs to its outputs as active.

    Enzyme would find the same, but by following each value's users all the way to a store.
    """
    for name, positions in _shadowed_arguments(module).items():
        function = module.symbols[name]
        if len(active := _on_active_chains(function, positions)) >= fewest:
            for each in active:
                each.attach(_ACTIVE, "!{}")


def unmark_active_values(module: Module) -> None:
    """Disable those marks, which need not hold in an outer sweep."""
    for function in module.functions:
        for each in function.instructions() if _ACTIVE in str(function) else ():
            each.metadata = each.metadata.replace(f"!{_ACTIVE} ", "!probad.was_active ")


def _shadowed_arguments(module: Module) -> dict[str, set[int]]:
    """Map each function that is about to be differentiated to its arguments that have shadows."""
    found: dict[str, set[int]] = {}
    for call in module.calls(*module.declared("__enzyme_")):
        callee, *operands = (each.value for each in call.operands)
        kinds = [each for each in operands if each in ('!"enzyme_dup"', '!"enzyme_const"')]
        shadowed = {k for k, kind in enumerate(kinds) if kind == '!"enzyme_dup"'}
        name = callee.strip('@"')
        found[name] = found.get(name, shadowed) & shadowed
    return found


def _on_active_chains(function: Function, positions: set[int]) -> list[Instruction]:
    chains = DefUse(function.instructions())
    pointers = [each.value for k, each in enumerate(function.parameters) if k in positions]
    addresses = chains.dependents(pointers, lambda user: user.opcode == "getelementptr")
    loads = (x for x in function.instructions("load") if x.operands[0].value in addresses)
    varied = chains.dependents((x.result for x in loads if x.type == "double"), _is_differentiable)
    stores = (x.operands for x in function.instructions("store"))
    outputs = {value.value for value, address in stores if address.value in addresses}

    def inputs(value: str) -> Iterator[str]:
        definition = chains.definitions[value]
        return (x for x in definition.uses if x in varied and _is_differentiable(definition))

    return [chains.definitions[value] for value in reachable(outputs & varied, inputs)]


def _is_differentiable(instruction: Instruction) -> bool:
    return instruction.opcode in _ARITHMETIC or instruction.callee == "probad.increment"
