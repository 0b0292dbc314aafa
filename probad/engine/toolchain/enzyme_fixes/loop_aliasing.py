"""Passes that make LLVM's alias analysis hold across the iterations of a loop.

It compares two addresses within one iteration. Enzyme takes its answer to hold for all of them, and
so lets the reverse sweep load again a value that a later iteration has overwritten.
"""

import itertools
from collections import defaultdict

from .. import markers
from ..cfg import ControlFlowGraph, DefUse, reachable
from ..enzyme import differentiated
from ..ir import Instruction, Module

_WRITING_CALLS = ("llvm.memset.", "llvm.memcpy.", "llvm.memmove.")


def hide_store_offsets(module: Module) -> None:
    """Add an opaque 0 to the address of each write that moves through an array which a loop reads.

    Otherwise `v[i] = v[i + 1] * t` is taken never to overwrite what it reads.
    """
    for function in differentiated(module, "reverse"):
        cfg, chains = ControlFlowGraph(function), DefUse(function.instructions())
        writes = {x: address for x in function.instructions() if (address := _written(x))}
        offsets = [x for x in function.instructions("getelementptr") if _can_move(x, chains)]
        names, zero = function.fresh_names("moved"), ""
        for body in _outermost_loops(cfg):
            inside = cfg.instructions(body)
            loaded = (x.operands[0].value for x in inside if x.opcode == "load")
            read = chains.origins(*loaded)
            varying = chains.dependents(x.result for x in inside if x.result)
            moving = {x.result for x in offsets if x.result in varying}
            for write, address in list(writes.items()):
                if (origins := chains.origins(address)) & read and origins & moving:
                    if not zero:
                        zero = next(names)
                        function.entry.insert(0, f"{zero} = call i64 @probad.hide.i64(i64 0)")
                        module.declare(markers.HIDE_INTEGER)
                    name = next(names)
                    write.insert_before(f"{name} = getelementptr i8, ptr {address}, i64 {zero}")
                    write.replace_use(writes.pop(write), name)


def hide_load_offsets(module: Module) -> None:
    """Add an opaque 0, another for each loop, to the loads from an array that is written later.

    If two loops read the same elements, Enzyme puts only the first one's on the tape, and can then
    index them in the second by the first one's counter.
    """
    for function in differentiated(module, "reverse"):
        cfg, chains = ControlFlowGraph(function), DefUse(function.instructions())
        arrays = {x.result for x in function.calls("malloc", "calloc")}
        innermost = {label: header for header, body in cfg.loops.items() for label in body}
        readers: defaultdict[str, dict[Instruction, str]] = defaultdict(dict)
        for load in function.instructions("load"):
            if (header := innermost.get(load.block.label)) and _is_element(load, chains):
                for array in arrays & chains.origins(load.operands[0].value):
                    readers[array][load] = header
        shared: dict[Instruction, str] = {}
        for array, loads in readers.items():
            if len(headers := set(loads.values())) > 1:
                later = cfg.instructions(reachable(headers, cfg.successors.__getitem__))
                if array in chains.origins(*map(_written, later)):
                    shared |= loads
        names = function.fresh_names("apart")
        zeros = {header: next(names) for header in cfg.loops if header in shared.values()}
        for number, zero in enumerate(zeros.values(), 1):
            function.entry.insert(
                0,
                f"{zero}.number = call i64 @probad.hide.i64(i64 {number})",
                f"{zero} = add i64 {zero}.number, {-number}",
            )
            module.declare(markers.HIDE_INTEGER)
        for load in filter(shared.__contains__, function.instructions("load")):
            address, zero, name = load.operands[0].value, zeros[shared[load]], next(names)
            load.insert_before(f"{name} = getelementptr i8, ptr {address}, i64 {zero}")
            load.replace_use(address, name)


def merge_swapped_pointers(module: Module) -> None:
    """Make pointers that a loop can exchange seem to be sometimes equal.

    After `old, new = new, old` they differ in every iteration, and so are taken never to overlap.
    """
    for function in differentiated(module, "reverse"):
        cfg, chains = ControlFlowGraph(function), DefUse(function.instructions())
        inside = cfg.instructions(label for body in _outermost_loops(cfg) for label in body)
        choices = {x: chains.origins(x.result) for x in inside if _chooses_pointer(x)}
        names = function.fresh_names("swapped")
        for first, second in itertools.combinations(choices, 2):
            if _choice(first) == _choice(second) and choices[first] & choices[second]:
                _merge(first, second, cfg, next(names))
                module.declare(markers.HIDE)


def _merge(first: Instruction, second: Instruction, cfg: ControlFlowGraph, name: str) -> None:
    """Make one operand of `second` an opaque choice, never taken, of its counterpart in `first`."""
    if second.opcode == "phi":
        ours, source = second.incoming[0]
        theirs = next(value for value, label in first.incoming if label == source)
        place = cfg.blocks[source].terminator
        pairs = (f"[ {name if b == source else x}, {b} ]" for x, b in second.incoming)
        text = f"phi ptr {', '.join(pairs)}"
    else:
        condition, chosen, other = second.operands
        ours, theirs, place = chosen.value, other.value, second
        text = f"select {condition.text}, ptr {name}, {other.text}"
    place.insert_before(
        f"{name}.always = call i1 @probad.hide(i1 true)",
        f"{name} = select i1 {name}.always, ptr {ours}, ptr {theirs}",
    )
    second.replace(f"{second.result} = {text}")


def _outermost_loops(cfg: ControlFlowGraph) -> list[list[str]]:
    nested = {label for body in cfg.loops.values() for label in body[1:]}
    return [body for header, body in cfg.loops.items() if header not in nested]


def _can_move(offset: Instruction, chains: DefUse) -> bool:
    """Return whether an offset is computed or accumulates. A fixed one may be that of a field."""
    base, *indices = offset.operands
    return any(index.is_local for index in indices) or offset.result in chains.origins(base.value)


def _is_element(load: Instruction, chains: DefUse) -> bool:
    """Return whether a load is of an element, and not of a field such as a list's length."""
    sources = map(chains.definitions.get, chains.origins(load.operands[0].value))
    return any(x and x.opcode == "getelementptr" and _can_move(x, chains) for x in sources)


def _written(instruction: Instruction) -> str:
    """Return the address that an instruction writes to, or an empty string."""
    if instruction.opcode == "store":
        return instruction.operands[1].value
    return instruction.operands[0].value if instruction.callee.startswith(_WRITING_CALLS) else ""


def _chooses_pointer(instruction: Instruction) -> bool:
    return instruction.opcode in ("phi", "select") and instruction.operands[-1].type == "ptr"


def _choice(instruction: Instruction) -> str:
    """Return what decides a phi or a select. LLVM compares two that share it operand by operand."""
    return instruction.block.label if instruction.opcode == "phi" else instruction.operands[0].text
