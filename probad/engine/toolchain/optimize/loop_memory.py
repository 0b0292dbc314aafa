"""A pass that lets a loop reuse the memory of the temporary arrays of its earlier iterations.

Whenever the arena has moved on to another block, the loop's header gives the runtime the pointers
that it carries. The runtime takes back each block that was begun during the loop, and into which
none of them points. That is safe only if the loop can keep an address in no other way.
"""

from collections.abc import Iterator

from ..cfg import ControlFlowGraph, DefUse
from ..ir import Function, Instruction, Module
from .inline_allocation import BLOCK_CACHE

_ALLOCATORS = ("probad_malloc", "probad_calloc")
_OPERATIONS = ("probad.operation.", "probad_operate")  # they keep none of the addresses in a frame
_KEEP_NOTHING = (*_ALLOCATORS, "probad_mark", "probad_release", "probad_raise", "memcmp", "bcmp")
_VECTOR_STORES = ("llvm.masked.store.", "llvm.masked.scatter.", "llvm.masked.compressstore.")
_VECTOR_LOADS = ("llvm.masked.load.", "llvm.masked.gather.", "llvm.masked.expandload.")
_OFFSETS = ("getelementptr", "phi", "select", "freeze")
_COPIES = ("llvm.memcpy.", "llvm.memmove.")


def reuse_loop_memory(module: Module) -> None:
    """Make each loop that allocates return its dead blocks to the arena, where that is safe."""
    for function in module.functions:
        if not function.calls(*_ALLOCATORS):
            continue
        cfg, names = ControlFlowGraph(function), function.fresh_names("reuse")
        chains = DefUse(function.instructions())
        loops = (_LoopPointers(function, cfg, chains, header) for header in cfg.loops)
        for loop in [each for each in loops if each.can_reuse()]:
            loop.instrument(next(names))
            module.declare(
                "declare void @probad.enter_loop(ptr, ptr)",
                "declare void @probad.collect_if_grown(ptr, ptr, ptr, i64)",
                "declare ptr @probad_block()",
            )


class _LoopPointers:
    """Where the addresses of a loop's allocations go."""

    def __init__(
        self, function: Function, cfg: ControlFlowGraph, chains: DefUse, header: str
    ) -> None:
        self._function, self._cfg, self._chains = function, cfg, chains
        self._header, self._body = header, cfg.loops[header]
        self._own = cfg.instructions(self._body)
        self._phis = [each for each in cfg.blocks[header].instructions if each.opcode == "phi"]
        self._allocations = {each.result for each in self._own if each.callee in _ALLOCATORS}
        self._operations = [each for each in self._own if each.callee.startswith(_OPERATIONS)]

    def can_reuse(self) -> bool:
        """Tell whether the header's pointers are the only way back to an earlier allocation."""
        if not self._allocations or self._body[0] != self._header:
            return False
        if not all(map(_keeps_nothing, self._own)):
            return False
        sources = self._allocations | {each.result for each in self._operations if each.result}
        holders: set[str] = set()  # the memory to which new addresses are written
        while True:
            new = self._derived(sources | self._loaded_from(holders))
            found = self._bases(*(to for value, to in self._stores() if value in new))
            if found <= holders:
                break
            holders |= found
        carried = (phi.type for phi in self._phis if phi.result in new)
        return all(map(_pointers_in, carried)) and self._are_forgotten(holders)

    def _are_forgotten(self, holders: set[str]) -> bool:
        """Tell whether the next iteration cannot read what this one writes to some memory."""
        if not all(map(self._is_only_written, holders - self._allocations)):
            return False
        inside = self._derived(holders)
        if any(value in inside for value, _ in self._stores()):  # a load may then give one of them
            inside |= self._loaded_from(holders)
        copied = (each.operands[1].value for each in self._own if each.callee.startswith(_COPIES))
        return inside.isdisjoint([*(phi.result for phi in self._phis), *copied])

    def _loaded_from(self, holders: set[str]) -> set[str]:
        """Return the addresses that may be read through some pointers, or through those in turn."""
        inside, loaded = self._derived(holders), set[str]()
        while more := {each.result for each in self._own if _reads(each) & inside} - loaded:
            loaded |= self._derived(more)
            inside |= loaded
        return loaded

    def _is_only_written(self, pointer: str, depth: int = 2) -> bool:
        """Tell whether some memory is on the stack, and nothing but an operation can read it."""
        definition = self._chains.definitions.get(pointer)
        if not (depth and definition and definition.opcode == "alloca"):
            return False
        inside = self._chains.dependents([pointer], lambda user: user.opcode == "getelementptr")

        def cannot_read(user: Instruction) -> bool:
            if user.opcode != "store":
                is_passed = user.callee.startswith((*_OPERATIONS, "llvm.lifetime."))
                return is_passed or user.opcode == "getelementptr"
            value, address = (each.value for each in user.operands)
            return value not in inside or all(
                self._is_only_written(each, depth - 1) for each in self._bases(address)
            )

        return all(cannot_read(x) for x in self._function.instructions() if inside & {*x.uses})

    def _bases(self, *pointers: str) -> set[str]:
        """Return the allocations, arguments and loaded values from which some pointers derive."""
        definitions, origins = self._chains.definitions, self._chains.origins(*pointers)
        return {x for x in origins if x not in definitions or definitions[x].opcode not in _OFFSETS}

    def _derived(self, values: set[str]) -> set[str]:
        """Return some values, and all that may have their bits without going through memory."""
        return self._chains.dependents(values, _passes_bits)

    def _stores(self) -> Iterator[tuple[str, str]]:
        """Yield the value and the address of each store."""
        for each in self._own:
            if each.opcode == "store" or each.callee.startswith(_VECTOR_STORES):
                yield each.operands[0].value, each.operands[1].value

    def instrument(self, name: str) -> None:
        cfg, lines, count = self._cfg, [], 0
        for phi in (each for each in self._phis if _pointers_in(each.type)):
            lines.append(f"{name}.at.{count} = getelementptr ptr, ptr {name}.roots, i64 {count}")
            lines.append(f"store {phi.type} {phi.result}, ptr {name}.at.{count}, align 8")
            count += _pointers_in(phi.type)
        if self._operations:  # they allocate without updating the cache
            lines += [f"{name}.newest = call ptr @probad_block()"]
            lines += [f"store ptr {name}.newest, {BLOCK_CACHE}"]
        arguments = f"{BLOCK_CACHE}, ptr {name}, ptr {name}.roots, i64 {count}"
        lines.append(f"call void @probad.collect_if_grown({arguments})")
        cfg.blocks[self._header].insert(len(self._phis), *lines)
        for label in set(cfg.predecessors[self._header]).difference(self._body):
            call = f"call void @probad.enter_loop({BLOCK_CACHE}, ptr {name})"
            cfg.blocks[label].terminator.insert_before(call)
        allocas = f"{name} = alloca [2 x ptr]", f"{name}.roots = alloca [{count} x ptr]"
        self._function.entry.insert(0, *allocas)


def _keeps_nothing(instruction: Instruction) -> bool:
    """Tell whether an instruction can keep no address, other than as a plain store or copy."""
    if instruction.opcode != "call":
        return instruction.opcode not in ("atomicrmw", "cmpxchg", "alloca")
    if instruction.callee in _KEEP_NOTHING or instruction.callee.startswith(
        ("llvm.", *_OPERATIONS)
    ):
        return True
    kinds = {instruction.type, *(each.type for each in instruction.operands)}
    return bool(instruction.callee) and kinds <= {"double", "float", "i1", "void"}


def _reads(instruction: Instruction) -> set[str]:
    """Return the address of a load whose result may itself be an address."""
    is_load = instruction.opcode == "load" or instruction.callee.startswith(_VECTOR_LOADS)
    return {instruction.operands[0].value} if is_load and instruction.type != "double" else set()


def _passes_bits(user: Instruction) -> bool:
    is_load = user.opcode == "load" or user.callee.startswith(_VECTOR_LOADS)
    return not (is_load or user.opcode == "icmp" or user.callee in _KEEP_NOTHING)


def _pointers_in(kind: str) -> int:
    """Count the pointers in a type that is a pointer or a vector of them."""
    if kind.startswith("<") and kind.endswith(" x ptr>") and (lanes := kind[1:-7]).isdigit():
        return int(lanes)
    return int(kind == "ptr")
