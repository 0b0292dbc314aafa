"""A pass that checks the trip counts from which Enzyme computes the size of a tape."""

from typing import NamedTuple

from .. import markers
from ..cfg import ControlFlowGraph, DefUse
from ..ir import Instruction, Module
from .tape import ON_TAPE

_DECLARATION = f"declare void @probad.check_trip_count(double) {markers.IMMOVABLE}"


class _Counter(NamedTuple):
    """A loop's only exit test, which compares `phi + offset` with a loop-invariant `bound`."""

    test: Instruction
    exits_if: bool
    phi: Instruction
    step: int
    offset: int
    bound: str


def check_trip_counts(module: Module) -> None:
    """Raise `MemoryError` on entry to a nest of counted loops whose tape could not be addressed.

    Enzyme allocates the tape of such a nest at once, and lets the product of the trip counts wrap
    around. The size alone cannot show that, so the product is computed again in floating point.
    """
    for function in module.functions:
        if not any("_malloccache" in x.result for x in function.calls("malloc", "realloc")):
            continue
        cfg, chains = ControlFlowGraph(function), DefUse(function.instructions())
        returning, names = cfg.returning(), function.fresh_names("trips")
        totals: dict[str, str] = {}  # for each block, the trips of the loops around it
        for header, body in cfg.loops.items():  # outer loops first
            instructions = cfg.instructions(body)
            if not any(x.opcode == "store" and ON_TAPE in x.metadata for x in instructions):
                continue
            if counter := _counter(cfg, chains, header, returning):
                name = next(names)
                _insert_check(counter, cfg.latches[header], totals.get(header, "1.0"), name)
                totals |= dict.fromkeys(body, name)
                module.declare(_DECLARATION)


def _counter(
    cfg: ControlFlowGraph, chains: DefUse, header: str, returning: set[str]
) -> _Counter | None:
    body = cfg.loops[header]
    outside = returning.difference(body)
    exiting = [cfg.blocks[label] for label in body if outside.intersection(cfg.successors[label])]
    test = chains.definitions.get(exiting[0].condition) if len(exiting) == 1 else None
    if not test or test.opcode != "icmp" or test.type == "ptr":
        return None
    left, right = (operand.value for operand in test.operands)
    for value, bound in ((left, right), (right, left)):
        base, offset = _as_sum(_unmasked(value, chains), chains)
        phi, definition = chains.definitions.get(base), chains.definitions.get(bound)
        if not phi or phi.opcode != "phi" or phi.block.label != header:
            continue
        updates = {_as_sum(new, chains) for new, source in phi.incoming if source in body}
        updated, step = updates.pop()
        is_invariant = not definition or definition.block.label not in body
        if is_invariant and updated == base and step and not updates:
            return _Counter(test, exiting[0].successors[0] in outside, phi, step, offset, bound)
    return None


def _unmasked(value: str, chains: DefUse) -> str:
    """See through the mask that LLVM makes of a comparison with a very large constant."""
    if (mask := chains.definitions.get(value)) and mask.opcode == "and":
        base, bits = (operand.value for operand in mask.operands)
        if bits.isdigit() and int(bits) > markers.MAX_TRIP_COUNT:
            return base
    return value


def _as_sum(value: str, chains: DefUse) -> tuple[str, int]:
    """Split a value into another one and a constant that is added to it, which may be 0."""
    if (add := chains.definitions.get(value)) and add.opcode == "add":
        base, constant = (operand.value for operand in add.operands)
        if constant.lstrip("-").isdigit():
            return base, int(constant)
    return value, 0


def _insert_check(counter: _Counter, latches: list[str], outer: str, name: str) -> None:
    """Check in the header, which runs only if the loop does. LLVM later hoists the check."""
    test, exits_if, phi, step, offset, bound = counter
    kind, first = phi.type, f"{name}.first"
    starts = (f"[ {f'{name}.start' if b in latches else x}, {b} ]" for x, b in phi.incoming)
    phi.insert_before(f"{name}.start = phi {kind} {', '.join(starts)}")
    compared = ", ".join(bound if x.value == bound else first for x in test.operands)
    ends = f"{bound}, {first}" if step > 0 else f"{first}, {bound}"
    choices = [f"{kind} {name}.distance", f"{kind} 0"]
    next(x for x in phi.block.instructions if x.opcode != "phi").insert_before(
        f"{first} = add {kind} {name}.start, {offset}",
        f"{name}.test = icmp {test.flags[-1]} {kind} {compared}",
        f"{name}.distance = sub {kind} {ends}",
        f"{name}.left = select i1 {name}.test, {choices[exits_if]}, {choices[not exits_if]}",
        f"{name}.repeats = udiv {kind} {name}.left, {abs(step)}",
        f"{name}.real = uitofp {kind} {name}.repeats to double",
        f"{name}.own = fadd afn double {name}.real, 1.0",
        f"{name} = fmul afn double {name}.own, {outer}",
        f"call void @probad.check_trip_count(double {name})",
    )
