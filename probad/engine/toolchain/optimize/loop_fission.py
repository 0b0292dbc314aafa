"""Loop fission: a row's derivatives are split in three, so that the arithmetic can be vectorised.

Indexing a vector parameter, a dot product and adding to a vector's gradient each stop LLVM from
vectorising the row loop. So a block of rows goes through three loops, joined by a buffer:

1. The head reads memory, runs the inner loops and raises any exception.
2. The middle does the arithmetic, and writes the terms that are summed in registers.
3. The tail adds to the sums in memory.

Each stage is a copy of the whole function that keeps only its own side effects, and reads from the
buffer what an earlier stage has computed. LLVM then deletes the dead code. So the choice of values
to pass through the buffer affects only speed.
"""

import enum
from collections.abc import Collection, Iterable, Mapping, Sequence

from .. import llvm_tools
from ..cfg import ControlFlowGraph, DefUse
from ..ir import FLOATS, Function, Instruction, Module
from ..markers import PRIMITIVE
from ..targets.machine import Processor

STAGES = ("head", "middle", "tail")
BLOCK_ROWS = 128
_SLOT_WORDS = BLOCK_ROWS + 8  # the padding spreads the slots over the cache's sets
_MAX_SLOTS = 64
BUFFER_WORDS = _MAX_SLOTS * _SLOT_WORDS

# For each type, the type that holds it in the buffer, and the casts there and back.
_STORAGE = {"double": ("double", "bitcast", "bitcast"), "float": ("double", "fpext", "fptrunc")}
_STORAGE |= {f"i{bits}": ("i64", "zext", "trunc") for bits in (1, 8, 16, 32)}
_STORAGE["i64"] = ("i64", "bitcast", "bitcast")
_HINTS = ("llvm.assume", "llvm.experimental.noalias")


class ArgumentRole(enum.StrEnum):
    """How the row loop uses an argument. Memory that is written overlaps no other argument."""

    SHARED = "shared"  # the same for every row
    OWN = "own"  # differs by row
    TERMS = "terms"  # memory that each row overwrites
    SUMS = "sums"  # memory that each row adds to


def split_row(module: Module, name: str, roles: Sequence[str], processor: Processor) -> None:
    """Add the stages `<name>.head`, `.middle` and `.tail`, if the function can be split.

    It must be in LCSSA form, with a name for every value and block.
    """
    source, function = str(module), module.symbols[name]
    row = _RowSplitter(function, _value_types(source, function), roles)
    if not row.can_be_split():
        return

    def live(stage: str, candidates: list[str], outputs: Collection[str]) -> list[str]:
        """Return those of `candidates` that the stage still uses after optimisation."""
        probe = llvm_tools.link([f"{source}\n{row.probe(stage, candidates, outputs)}"])
        llvm_tools.internalize(probe, f"{name}.{stage}")
        llvm_tools.optimise(probe, processor)
        called = {call.callee for call in Module(str(probe)).calls("probe.")}
        return [value for index, value in enumerate(candidates) if f"probe.{index}" in called]

    scalar = row.unvectorisable_values()
    tail_inputs = live("tail", [*scalar, *row.arithmetic_values(scalar)], ())
    middle_outputs = [value for value in tail_inputs if value not in scalar]
    middle_inputs = live("middle", scalar, middle_outputs)
    head_outputs = [value for value in scalar if value in tail_inputs or value in middle_inputs]
    slots = {value: slot for slot, value in enumerate([*head_outputs, *middle_outputs])}
    if 0 < len(slots) <= _MAX_SLOTS and not row.would_duplicate_a_loop(head_outputs):
        module.append(row.stage("head", (), head_outputs, slots))
        module.append(row.stage("middle", middle_inputs, middle_outputs, slots))
        module.append(row.stage("tail", tail_inputs, (), slots))


def unsplit_stages(name: str, argument_types: Sequence[str]) -> str:
    """Return a module of stages in which the middle one calls the whole function."""
    arguments = ", ".join(f"{kind} %a{index}" for index, kind in enumerate(argument_types))
    calls = {"middle": f"  call void @{name}({arguments})\n"}
    return f"declare void @{name}({', '.join(argument_types)})\n" + "".join(
        f"define void @{name}.{stage}(ptr, {arguments}) alwaysinline {{\n"
        f"{calls.get(stage, '')}  ret void\n}}\n"
        for stage in STAGES
    )


def _value_types(source: str, function: Function) -> dict[str, str]:
    """Ask LLVM for the type of each local value, which the text does not always state."""
    parsed = llvm_tools.link([source]).get_function(function.name)
    values = [*parsed.arguments, *(each for block in parsed.blocks for each in block.instructions)]
    names = [*(x.value for x in function.parameters), *(x.result for x in function.instructions())]
    return {name: str(value.type) for name, value in zip(names, values, strict=True) if name}


def _has_side_effect(instruction: Instruction) -> bool:
    if instruction.opcode != "call":
        return instruction.opcode in ("store", "alloca", "atomicrmw", "cmpxchg")
    is_impure_intrinsic = instruction.callee.startswith(("llvm.mem", "llvm.lifetime", "llvm.trap"))
    return is_impure_intrinsic or not instruction.callee.startswith((PRIMITIVE, "llvm."))


class _RowSplitter:
    """The data-flow analysis of a row function, and the generator of its stages."""

    def __init__(self, function: Function, types: Mapping[str, str], roles: Sequence[str]) -> None:
        self._name, self._types, self._cfg = function.name, types, ControlFlowGraph(function)
        self._roles = dict(zip((each.value for each in function.parameters), roles, strict=True))
        self._instructions = self._cfg.instructions(self._cfg.order)
        self._chains = chains = DefUse(self._instructions)
        self._loops = [self._cfg.instructions(body) for body in self._cfg.loops.values()]
        self._in_loops = {each.result for loop in self._loops for each in loop if each.result}
        self._terms = self._addresses(ArgumentRole.TERMS)
        self._sums = self._addresses(ArgumentRole.SUMS)
        self._read_back = chains.dependents(self._loads_from(self._terms | self._sums))
        phis = (phi.result for phi in function.instructions("phi"))
        varying = chains.dependents([*self._arguments(ArgumentRole.OWN), *phis])
        # A value that is the same for all rows is better left for LLVM to hoist.
        passable = varying - self._in_loops - self._read_back
        self._passable = [v for v in chains.definitions if v in passable and types[v] in _STORAGE]

    def can_be_split(self) -> bool:
        """Return whether it writes only terms and sums, and reads sums only to add to them."""
        returns = [each.type for each in self._instructions if each.opcode == "ret"]
        if returns != ["void"] or any(body[0] != h for h, body in self._cfg.loops.items()):
            return False
        for each in self._instructions:
            stage = self._stage_of(each)
            if _has_side_effect(each) and not stage:
                return False
            if stage != "tail" and not each.result and not self._read_back.isdisjoint(each.uses):
                return False
        return not self._loads_from(self._terms) and self._terms.isdisjoint(self._sums)

    def unvectorisable_values(self) -> list[str]:
        """List the values that come from memory or out of an inner loop."""
        live_out = self._chains.dependents(self._in_loops, lambda user: user.opcode == "phi")
        return [v for v in self._passable if v in live_out or self._opcode(v) == "load"]

    def arithmetic_values(self, excluded: Collection[str]) -> list[str]:
        """List the other floats, and the comparisons of floats."""
        rest = (value for value in self._passable if value not in excluded)
        return [v for v in rest if self._types[v] in FLOATS or self._opcode(v) == "fcmp"]

    def would_duplicate_a_loop(self, head_outputs: Collection[str]) -> bool:
        """Return whether a loop that adds to the sums would have to run in the head as well."""
        adding = (loop for loop in self._loops if "tail" in map(self._stage_of, loop))
        values = self._chains.dependents(each.result for loop in adding for each in loop)
        return not values.isdisjoint(head_outputs)

    def probe(self, stage: str, inputs: list[str], outputs: Collection[str]) -> str:
        """Return a stage that gets its kth input from the pure function `probe.<k>`."""
        callees = {value: f"{self._types[value]} @probe.{k}()" for k, value in enumerate(inputs)}
        declarations = (f"declare {x} nounwind willreturn memory(none)\n" for x in callees.values())
        prologue = [f"{value} = call {callee}" for value, callee in callees.items()]
        stores = {v: f"store volatile {self._types[v]} {v}, ptr %buffer" for v in outputs}
        return "".join(declarations) + self._clone(stage, inputs, prologue, stores, [])

    def stage(
        self, stage: str, inputs: Sequence[str], outputs: Sequence[str], slots: Mapping[str, int]
    ) -> str:
        """Return a stage that loads its inputs from the buffer and stores its outputs there."""
        prologue, stores, epilogue = [], {}, []
        for value in (*inputs, *outputs):
            kind, slot = self._types[value], f"%slot.{slots[value]}"
            (wide, widen, narrow), offset = _STORAGE[kind], slots[value] * _SLOT_WORDS
            prologue.append(f"{slot} = getelementptr inbounds i64, ptr %buffer, i64 {offset}")
            if value in inputs:
                prologue.append(f"{slot}.wide = load {wide}, ptr {slot}")
                prologue.append(f"{value} = {narrow} {wide} {slot}.wide to {kind}")
                continue
            # The buffer is written on every path, since a masked store is slow.
            prologue.append(f"{slot}.local = alloca {kind}")
            stores[value] = f"store {kind} {value}, ptr {slot}.local"
            epilogue.append(f"{slot}.last = load {kind}, ptr {slot}.local")
            epilogue.append(f"{slot}.wide = {widen} {kind} {slot}.last to {wide}")
            epilogue.append(f"store {wide} {slot}.wide, ptr {slot}")
        return self._clone(stage, inputs, prologue, stores, epilogue)

    def _clone(
        self,
        stage: str,
        inputs: Collection[str],
        prologue: list[str],
        stores: Mapping[str, str],
        epilogue: list[str],
    ) -> str:
        """Copy the function for a stage. Each of `stores` goes at the end of its value's block."""
        parameters = ", ".join(f"{self._types[name]} {name}" for name in self._roles)
        header = f"@{self._name}.{stage}(ptr %buffer, {parameters}) alwaysinline mustprogress"
        clone = Function(f"define void {header} {{\n}}")
        clone.add_block("%prologue", *prologue, f"br label {self._cfg.entry}")
        for label, block in self._cfg.blocks.items():
            *body, terminator = block.instructions
            kept = (x for x in body if x.result not in inputs and not x.callee.startswith(_HINTS))
            lines = [str(each) for each in kept if self._stage_of(each) in (stage, None)]
            lines += [stores[each.result] for each in body if each.result in stores]
            lines += epilogue if terminator.opcode == "ret" else []
            clone.add_block(label, *lines, str(terminator))
        return str(clone)

    def _stage_of(self, instruction: Instruction) -> str | None:
        """Return the stage that performs this side effect, or None."""
        is_store = instruction.opcode == "store"
        if is_store or instruction.callee.startswith(("llvm.memset", "llvm.memcpy")):
            address = instruction.operands[1 if is_store else 0].value
            return "middle" if address in self._terms else "tail" if address in self._sums else None
        return "head" if instruction.callee == "probad_raise" else None

    def _arguments(self, role: ArgumentRole) -> list[str]:
        return [name for name, each in self._roles.items() if each == role]

    def _addresses(self, role: ArgumentRole) -> set[str]:
        roots = self._arguments(role)
        return self._chains.dependents(roots, lambda x: self._types[x.result] == "ptr")

    def _loads_from(self, addresses: Iterable[str]) -> list[str]:
        return [x.result for a in addresses for x in self._chains.users[a] if x.opcode == "load"]

    def _opcode(self, value: str) -> str:
        return self._chains.definitions[value].opcode
