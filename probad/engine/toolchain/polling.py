"""A pass that makes loops call the runtime now and then, so that Ctrl-C can end them.

It runs after all optimisation, so it changes neither derivatives nor vectorisation.
"""

from dataclasses import dataclass
from pathlib import Path

from .cfg import ControlFlowGraph, DefUse
from .ir import Instruction, Module

COUNTDOWN = Path(__file__).with_suffix(".ll")

# Work is counted in instructions, or in bytes for a copy.
_WORK_BETWEEN_POLLS = 1 << 20
_WORK_OF_CALL = 1 << 11  # a guess, since the callee has its own count
_WORK_OF_CHUNK = 1 << 18  # a guess, for rows that do not count
_COUNTER = "ptr %probad.work_left"
_TEST = f"call void @probad.poll_if_due({_COUNTER}, i64 {_WORK_BETWEEN_POLLS})"
_LINEAR = ("add", "sub", "mul", "shl", "sext", "zext", "getelementptr")


def poll_in_loops(module: Module) -> None:
    """Count down the work in each function's loops, and poll when the count runs out.

    An innermost loop along an array never tests the count, since the array's length bounds it. A
    loop over rows that has only such loops inside does not even count, which would slow it.
    """
    vectorised, defined = module.loops_with_hint("isvectorized"), {f.name for f in module.functions}
    over_rows = vectorised | module.loops_with_hint("interleave.count")
    for function in module.functions:
        if (cfg := ControlFlowGraph(function)).loops:
            _instrument(_find_loops(cfg, vectorised, over_rows, defined))
            for instruction in function.instructions("ret"):
                instruction.insert_before(_TEST)
            start = f"store i64 {_WORK_BETWEEN_POLLS}, {_COUNTER}"
            function.entry.insert(0, "%probad.work_left = alloca i64", start)
            module.declare(
                "declare void @probad.count(ptr, i64)", "declare void @probad.poll_if_due(ptr, i64)"
            )


@dataclass
class _CountedLoop:
    own: list[Instruction]  # outside its inner loops, starting with the header's
    inner: list["_CountedLoop"]
    work: int
    is_along_array: bool
    is_plain_rows: bool

    def has_plain_rows(self) -> bool:
        return self.is_plain_rows or any(each.has_plain_rows() for each in self.inner)


def _find_loops(
    cfg: ControlFlowGraph, vectorised: set[str], over_rows: set[str], defined: set[str]
) -> list[_CountedLoop]:
    """Return the outermost loops of a function."""
    found: dict[str, _CountedLoop] = {}
    nested: set[str] = set()
    for header, body in reversed(cfg.loops.items()):  # inner loops first
        inner = [found.pop(label) for label in body if label in found]
        own = cfg.instructions([header, *(x for x in body if x != header and x not in nested)])
        nested.update(body)
        calls = sum(each.callee in defined for each in own)
        hints = {
            cfg.blocks[latch].terminator.attached("llvm.loop") for latch in cfg.latches[header]
        }
        is_leaf = not (inner or calls or _copies(own))
        is_along_array = is_leaf and _follows_array(own, header, body, hints <= vectorised)
        is_plain = bool(inner) and not calls and all(each.is_along_array for each in inner)
        work = len(own) + calls * _WORK_OF_CALL
        found[header] = _CountedLoop(
            own, inner, work, is_along_array, is_plain and hints <= over_rows
        )
    return list(found.values())


def _instrument(loops: list[_CountedLoop], is_outermost: bool = True) -> None:
    for loop in loops:
        if loop.is_plain_rows:
            continue
        is_over_chunks = is_outermost and loop.has_plain_rows()
        count = _count(str(loop.work + is_over_chunks * _WORK_OF_CHUNK))
        first = next(each for each in loop.own if each.opcode != "phi")
        first.insert_before(*([count] if loop.is_along_array else [count, _TEST]))
        for copy in _copies(loop.own):
            if (length := copy.operands[2]).type == "i64":
                copy.insert_after(_count(length.value))
        _instrument(loop.inner, is_outermost=False)


def _copies(instructions: list[Instruction]) -> list[Instruction]:
    return [each for each in instructions if each.callee.startswith("llvm.mem")]


def _count(work: str) -> str:
    return f"call void @probad.count({_COUNTER}, i64 {work})"


def _follows_array(
    instructions: list[Instruction], header: str, body: list[str], is_vectorised: bool
) -> bool:
    """Return whether a loop accesses memory in vectors, or at an address that moves steadily."""
    accesses = [each for each in instructions if each.opcode in ("load", "store")]
    if is_vectorised:
        return bool(accesses) or any(x.callee.startswith("llvm.masked.") for x in instructions)
    chains = DefUse(instructions)
    phis = (x for x in instructions if x.opcode == "phi" and x.block.label == header)
    counters = [phi.result for phi in phis if _is_counter(phi, body, chains)]
    moving = chains.dependents(counters, lambda user: user.opcode in _LINEAR)
    return any(each.operands[-1].value in moving for each in accesses)


def _is_counter(phi: Instruction, body: list[str], chains: DefUse) -> bool:
    """Return whether every iteration adds a constant to a phi."""
    updates = {value for value, source in phi.incoming if source in body}
    update = chains.definitions.get(updates.pop())
    if updates or not update or update.opcode not in ("add", "getelementptr"):
        return False
    base, step = update.operands[0].value, update.operands[-1].value
    return base == phi.result and step.lstrip("-").isdigit()
