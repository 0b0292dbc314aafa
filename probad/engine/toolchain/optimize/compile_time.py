"""Passes that bound the time that LLVM spends on a long row function."""

from collections import Counter
from collections.abc import Sequence

from ..cfg import ControlFlowGraph
from ..enzyme import INACTIVE, differentiated
from ..ir import BasicBlock, Function, Instruction, Module
from ..markers import IMMOVABLE, PRIMITIVE

# In lines of IR, with the primitives inlined. A long row is several times the usual size.
_SHORT, _LONG, _VERY_LONG = 400, 2000, 10_000
_BLOCK_LENGTH = 400  # of the pieces into which a long block is split
_ALWAYS = """define internal i1 @probad.always() alwaysinline {
  %cell = alloca i1
  store volatile i1 true, ptr %cell
  %true = load volatile i1, ptr %cell
  ret i1 %true
}"""
_RAISE = f"declare void @probad_raise(ptr) cold noreturn nofree {INACTIVE}"
_FUSIBLE = " nsz contract double "  # as `relax_arithmetic` leaves it


def limit_code_growth(module: Module, libraries: Sequence[Module]) -> None:
    """Interleave a long row loop less, and neither vectorise nor inline into a very long one.

    LLVM's time grows faster than the code, to minutes, and above all with the length of a block.
    So the blocks of a very long row are split too. `libraries` define the primitives.
    """
    definers = {function.name: each for each in libraries for function in each.functions}

    def inlined_size(code: Module) -> int:
        callees = (definers[call.callee] for call in code.calls(PRIMITIVE))
        return str(code).count("\n  ") + sum(map(inlined_size, callees))

    size = inlined_size(module)
    if size > _VERY_LONG:
        module.replace_loop_hint("interleave.count", lambda _: ("isvectorized", 1))
        for library in libraries:
            library.replace_attribute("alwaysinline", "noinline")
        if _split(module.functions, "probad.always", _LONG):
            module.append(_ALWAYS)
            module.declare(_RAISE)
    else:
        for call in _hoisted_primitives(module) if size > _SHORT else ():
            size -= inlined_size(definers[call.callee])
        # A longer row has more instruction-level parallelism of its own, and needs more registers.
        most = 1 if size > _LONG else 2 if size > _SHORT else 4
        module.replace_loop_hint("interleave.count", lambda n: ("interleave.count", min(n, most)))


def split_long_blocks(module: Module, longest: int = _LONG) -> None:
    """Split the long blocks that a reverse sweep is about to go through, until it has been made.

    LLVM would scan the whole block for each of Enzyme's adjoint variables.
    """
    if _split(differentiated(module, "reverse"), "probad.true", longest):
        module.declare(f"declare i1 @probad.true() {IMMOVABLE}", _RAISE)


def _split(functions: Sequence[Function], test: str, longest: int) -> bool:
    """Cut long blocks into pieces, and return whether there were any."""
    # An entry block without a name has one that depends on the arguments.
    blocks = [(f, x) for f in functions for x in f.blocks.values() if x.label]
    blocks = [(function, x) for function, x in blocks if len(x.instructions) > longest]
    for function, block in blocks:
        _split_block(function, block, test, min(longest, _BLOCK_LENGTH))
    return bool(blocks)


def _split_block(function: Function, block: BasicBlock, test: str, length: int) -> None:
    """Join the pieces by a test that always holds, though LLVM cannot know that."""
    *body, terminator = block.instructions
    first = 1 + max((k for k, x in enumerate(body) if x.opcode in ("phi", "alloca")), default=0)
    names, successors, last = function.fresh_names("piece"), block.successors, block
    labels, pieces = list(function.blocks), {}
    for start in range(first, len(body), length):
        pieces[next(names)] = body[start : start + length]
    block.instructions[first:] = [terminator]
    for name, piece in pieces.items():
        function.add_block(name, *map(str, piece), str(last.terminator))
        function.add_block(f"{name}.never", "call void @probad_raise(ptr null)", "unreachable")
        last.terminator.insert_before(f"{name}.test = call i1 @{test}()")
        last.terminator.replace(f"br i1 {name}.test, label {name}, label {name}.never")
        last = function.blocks[name]
    for label in labels[labels.index(block.label) + 1 :]:  # numbered values must stay in order
        function.blocks[label] = function.blocks.pop(label)
    for label in successors:
        for phi in (each for each in function.blocks[label].instructions if each.opcode == "phi"):
            phi.replace_use(block.label, last.label)


def fuse_long_chains(module: Module, _: Sequence[Module], fewest: int = _LONG) -> None:
    """In a long function, fuse each product of a derivative with the one sum that uses it.

    The code generator would do so too. Here it shortens the chains of plain arithmetic, along which
    LLVM's vectoriser looks for the type of each instruction, in quadratic time.
    """
    for function in module.functions:
        if str(function).count(_FUSIBLE) < fewest:
            continue
        instructions = function.instructions()
        uses = Counter(value for each in instructions for value in each.uses)
        products = {x.result: x for x in instructions if _is_fusible(x, "fmul")}
        for total in (each for each in instructions if _is_fusible(each, "fadd")):
            terms = [each.value for each in total.operands]
            for term, other in (terms, terms[::-1]):
                if uses[term] == 1 and term in products and products[term].block is total.block:
                    values = [*(each.value for each in products[term].operands), other]
                    arguments = ", ".join(f"double {value}" for value in values)
                    total.replace(f"{total.result} = call{_FUSIBLE}@llvm.fmuladd.f64({arguments})")
                    break
        module.declare("declare double @llvm.fmuladd.f64(double, double, double)")


def _is_fusible(instruction: Instruction, opcode: str) -> bool:
    return instruction.expression.startswith(opcode + _FUSIBLE)


def _hoisted_primitives(module: Module) -> list[Instruction]:
    """List the calls of primitives that are in a function with a row loop, but outside it."""
    hinted, found = module.loops_with_hint("interleave.count"), []
    for function in module.functions:
        cfg = ControlFlowGraph(function)
        in_rows = {
            label
            for header, body in cfg.loops.items()
            if any(
                cfg.blocks[x].terminator.attached("llvm.loop") in hinted
                for x in cfg.latches[header]
            )
            for label in body
        }
        found += [x for x in function.calls(PRIMITIVE) if in_rows and x.block.label not in in_rows]
    return found
