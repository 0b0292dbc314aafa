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
from .enzyme import INACTIVE
from .loops import Loops
from .machine import host, run_passes

_LABEL = r'(?:"[^"]*"|[\w.$-]+)'
_BLOCK = re.compile(rf"^({_LABEL}):.*\n((?:  .*\n)+)", re.M)
_FUNCTION = re.compile(rf"^(define [^@\n]*@({_LABEL})\(.*?\n)(.*?)^}}$", re.S | re.M)
_GATE = "probad.gate"
# It gives its argument back. It claims an effect, so that it stays in the loop.
_DECLARATION = (
    f"declare i1 @{_GATE}(i1) nounwind willreturn nofree nosync "
    f"memory(inaccessiblemem: readwrite) {INACTIVE}"
)

Blocks = dict[str, str]


def with_gates(text: str) -> str:
    swept = set(re.findall(rf"@probad\.reverse\.[\d.]+\(ptr [^@,]*@({_LABEL})", text))
    bodies = [body for _, name, body in _FUNCTION.findall(text) if name in swept]
    found = [_loops(dict(_BLOCK.findall(body))) for body in bodies]
    if not any(_needs_gate(loops, header) for loops in found for header in loops.blocks):
        return text
    # With all values in memory, edges can be moved freely. Optimising undoes this.
    module = llvm.parse_assembly(dialects.to_llvmlite(text))
    run_passes(module, host().target_machine(), "register_to_memory")

    def mend(function: re.Match[str]) -> str:
        heading, name, body = function.groups()
        return f"{heading}{_mended(body)}}}" if name in swept else function[0]

    return f"{_FUNCTION.sub(mend, dialects.to_enzyme(str(module)))}\n{_DECLARATION}\n"


def _loops(blocks: Blocks) -> Loops:
    successors = {
        name: list(dict.fromkeys(re.findall(rf"label %({_LABEL})", code)))
        for name, code in blocks.items()
    }
    return Loops(successors, [name for name, code in blocks.items() if "  ret void" in code])


def _needs_gate(loops: Loops, header: str) -> bool:
    latches, nested = loops.latches[header], loops.nested_blocks(header)
    leaving = {block for block, _ in loops.exits(header)}
    is_tested_on_every_trip = header in leaving or latches[0] in leaving
    is_plain = not nested or (is_tested_on_every_trip and not leaving & nested)
    return bool(leaving) and not (len(latches) == 1 and is_plain)


def _mended(body: str) -> str:
    blocks = dict(_BLOCK.findall(body))
    loops = _loops(blocks)
    for number, header in enumerate(loops.innermost_first()):
        if _needs_gate(loops, header):
            _add_gate(blocks, loops, header, f"gate{number}")
            loops = _loops(blocks)
    return "".join(f"{name}:\n{code}" for name, code in blocks.items())


def _add_gate(blocks: Blocks, loops: Loops, header: str, gate: str) -> None:
    """Each edge into the gate notes where it was going, and a chain of tests takes it there."""
    exits, nested = loops.exits(header), loops.nested_blocks(header)
    edges = [(latch, header) for latch in loops.latches[header]]
    edges += [(block, target) for block, target in exits if block in nested]
    targets = list(dict.fromkeys(target for _, target in edges))
    if len(targets) == 1:  # a way out that is never taken
        targets.append(exits[0][1])
    entry = next(iter(blocks))
    blocks[entry] = f"  %{gate}.way = alloca i32\n{blocks[entry]}"
    for block, target in edges:
        way = targets.index(target)
        jump = rf"label %{re.escape(target)}(?![\w.$-])"
        blocks[block] = re.sub(jump, f"label %{gate}.to{way}", blocks[block])
        blocks[f"{gate}.to{way}"] = f"  store i32 {way}, ptr %{gate}.way\n  br label %{gate}.0\n"
    for way, target in enumerate(targets[:-1]):
        test = f"{gate}.{way}"
        blocks[test] = f"""\
  %{test}.way = load i32, ptr %{gate}.way
  %{test}.seen = icmp eq i32 %{test}.way, {way}
  %{test}.hidden = call i1 @{_GATE}(i1 %{test}.seen)
  br i1 %{test}.hidden, label %{target}, label %{gate}.{way + 1}
"""
    blocks[f"{gate}.{len(targets) - 1}"] = f"  br label %{targets[-1]}\n"
