"""A pass that gives a loop a single latch, through which it is also left from any inner loop."""

from .. import markers
from ..cfg import ControlFlowGraph
from ..enzyme import EnzymeError, differentiated
from ..ir import Function, Module
from ..llvm_tools import run_on_enzyme_ir


def unify_loop_exits(module: Module) -> None:
    """Route back edges, and exits from inner loops, through one opaque branch for each loop.

    A reverse sweep needs the trip count of each run of an inner loop. Enzyme reads the wrong one
    after a jump out of two loops at once, as by `return`. It records none where all paths from the
    inner loop lead straight back into it, as in `while True`. LLVM also makes such nests out of a
    single loop with a `continue`.
    """
    graphs = map(ControlFlowGraph, differentiated(module, "reverse"))
    if not any(_LoopExits(cfg, header).needs_dispatch for cfg in graphs for header in cfg.loops):
        return
    # With all values in memory there are no phis to update. The next optimisation undoes this.
    run_on_enzyme_ir(module, "register_to_memory")
    for function in differentiated(module, "reverse"):
        cfg, names = ControlFlowGraph(function), function.fresh_names("dispatch")
        for header in reversed(cfg.loops):  # inner loops first
            if (loop := _LoopExits(cfg, header)).needs_dispatch:
                _add_dispatch(function, loop, next(names))
                cfg = ControlFlowGraph(function)
    module.declare(f"declare i1 @probad.exit_test(i1) {markers.IMMOVABLE}")


class _LoopExits:
    """A loop's back edges, its exit edges that do not raise, and the blocks of its inner loops."""

    def __init__(self, cfg: ControlFlowGraph, header: str) -> None:
        self.header, self.latches, body = header, cfg.latches[header], cfg.loops[header]
        if body[0] != header:
            raise EnzymeError("Enzyme: a loop has more than one entry")
        self.nested = {label for inner in cfg.loops.keys() & body[1:] for label in cfg.loops[inner]}
        outside = cfg.returning().difference(body)
        self.exits = [(a, b) for a in body for b in cfg.successors[a] if b in outside]

    @property
    def needs_dispatch(self) -> bool:
        exiting = {label for label, _ in self.exits}
        is_always_tested = self.header in exiting or self.latches[0] in exiting
        is_simple = not self.nested or (is_always_tested and not exiting & self.nested)
        return bool(exiting) and not (len(self.latches) == 1 and is_simple)


def _add_dispatch(function: Function, loop: _LoopExits, name: str) -> None:
    """Make each edge store the index of its target, and add a chain of tests that goes there."""
    edges = [(latch, loop.header) for latch in loop.latches]
    edges += [(source, target) for source, target in loop.exits if source in loop.nested]
    targets = list(dict.fromkeys(target for _, target in edges))
    if len(targets) == 1:  # add an exit that is never taken
        targets.append(loop.exits[0][1])
    slot = f"{name}.target"
    function.entry.insert(0, f"{slot} = alloca i32")
    for source, target in edges:
        index = targets.index(target)
        function.blocks[source].replace_successor(target, edge := f"{name}.to{index}")
        function.add_block(edge, f"store i32 {index}, ptr {slot}", f"br label {name}.0")
    for index, target in enumerate(targets[:-1]):
        function.add_block(
            test := f"{name}.{index}",
            f"{test}.target = load i32, ptr {slot}",
            f"{test}.visible = icmp eq i32 {test}.target, {index}",
            f"{test}.hidden = call i1 @probad.exit_test(i1 {test}.visible)",
            f"br i1 {test}.hidden, label {target}, label {name}.{index + 1}",
        )
    function.add_block(f"{name}.{len(targets) - 1}", f"br label {targets[-1]}")
