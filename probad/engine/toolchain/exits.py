"""Make each loop end by itself, and never from within an inner loop.

A reverse sweep needs the trip count of each run of an inner loop. Enzyme reads the wrong one after
a jump out of two loops at once, as by `return`. It records none where all paths from the inner loop
lead straight back into it, as in a `while True`. LLVM also makes such nests out of a single loop
with a `continue`.

Such a loop gets a gate: one opaque branch at the end of every trip, which repeats or leaves.
"""

import re

import llvmlite.binding as llvm

from . import dialects
from .enzyme import INACTIVE, EnzymeError
from .flow import Flow, rewriting_swept, swept
from .targets.machine import host, run_passes

_GATE = "probad.gate"
# It gives its argument back. It claims an effect, so that it stays in the loop.
_DECLARATION = (
    f"declare i1 @{_GATE}(i1) nounwind willreturn nofree nosync "
    f"memory(inaccessiblemem: readwrite) {INACTIVE}"
)


class _Loop:
    def __init__(self, flow: Flow, header: str) -> None:
        self.header, self.latches = header, flow.latches[header]
        self.blocks = flow.between(header, self.latches)
        if self.blocks[0] != header:
            raise EnzymeError("Enzyme: a loop has two ways in")
        inner = flow.latches.keys() & self.blocks[1:]
        self.nested = {block for each in inner for block in flow.between(each, flow.latches[each])}
        outside = flow.returning().difference(self.blocks)
        self.exits = [
            (block, target)
            for block in self.blocks
            for target in flow.successors[block]
            if target in outside
        ]

    @property
    def needs_gate(self) -> bool:
        leaving = {block for block, _ in self.exits}
        is_tested_on_every_trip = self.header in leaving or self.latches[0] in leaving
        is_plain = not self.nested or (is_tested_on_every_trip and not leaving & self.nested)
        return bool(leaving) and not (len(self.latches) == 1 and is_plain)


def with_gates(text: str) -> str:
    if not any(map(_needs_gates, swept(text, "reverse"))):
        return text
    # With all values in memory, edges can be moved freely. Optimising undoes this.
    module = llvm.parse_assembly(dialects.to_llvmlite(text))
    run_passes(module, host().target_machine(), "register_to_memory")
    text = dialects.to_enzyme(str(module))
    return f"{rewriting_swept(text, 'reverse', _mended)}\n{_DECLARATION}\n"


def _needs_gates(function: str) -> bool:
    flow = Flow(function)
    return any(_Loop(flow, header).needs_gate for header in flow.latches)


def _mended(function: str) -> str:
    flow = Flow(function)
    # Backwards, inner loops come before those around them.
    for number, header in enumerate(reversed(flow.latches)):
        if (loop := _Loop(flow, header)).needs_gate:
            _add_gate(flow, loop, f"%gate{number}")
            flow = Flow(str(flow))
    return str(flow)


def _add_gate(flow: Flow, loop: _Loop, gate: str) -> None:
    """Each edge into the gate notes where it was going, and a chain of tests takes it there."""
    edges = [(latch, loop.header) for latch in loop.latches]
    edges += [(block, target) for block, target in loop.exits if block in loop.nested]
    targets = list(dict.fromkeys(target for _, target in edges))
    if len(targets) == 1:  # a way out that is never taken
        targets.append(loop.exits[0][1])
    blocks = flow.blocks
    blocks[flow.order[0]].insert(0, f"  {gate}.way = alloca i32")
    for block, target in edges:
        way = targets.index(target)
        jump = rf"label {re.escape(target)}(?![\w.$-])"
        blocks[block][-1] = re.sub(jump, f"label {gate}.to{way}", blocks[block][-1])
        blocks[f"{gate}.to{way}"] = [f"  store i32 {way}, ptr {gate}.way", f"  br label {gate}.0"]
    for way, target in enumerate(targets[:-1]):
        test = f"{gate}.{way}"
        blocks[test] = [
            f"  {test}.way = load i32, ptr {gate}.way",
            f"  {test}.seen = icmp eq i32 {test}.way, {way}",
            f"  {test}.hidden = call i1 @{_GATE}(i1 {test}.seen)",
            f"  br i1 {test}.hidden, label {target}, label {gate}.{way + 1}",
        ]
    blocks[f"{gate}.{len(targets) - 1}"] = [f"  br label {targets[-1]}"]
