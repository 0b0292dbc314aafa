"""Passes over the allocations of derivative code, which include a reverse sweep's tape.

They leave only `malloc` and `calloc`, in forms that an outer sweep can differentiate.
"""

import functools
from collections import defaultdict

from ..cfg import reachable
from ..ir import Function, Instruction, Module
from .types import computed_integers, pointer_to

_CALLOC = "declare noalias ptr @calloc(i64, i64)"
_MALLOC = "declare noalias ptr @malloc(i64)"
_MEMCPY = "declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)"
_ENZYME_TYPES = {"double": "Float@double", "i1": "Integer", "i8": "Integer", "ptr": "Pointer"}
_TBAA_NAMES = {"Float@double": "double", "Integer": "long", "Pointer": "any pointer"}
_OVERFLOWED_SIZE = 1 << 60  # bytes

ON_TAPE = "!probad.tape"  # the metadata of a load or a store of the tape


def drop_invariant_groups(module: Module) -> None:
    """Withdraw Enzyme's promise that each entry of the tape only ever has one value.

    To record which edge led to a block, it stores a number in every predecessor, and so twice on a
    path through two of them. Given the promise, LLVM lets the reverse sweep read the first number.
    """
    for access in module.instructions("load", "store"):
        access.metadata = access.metadata.replace("!invariant.group", ON_TAPE)


def remove_frees(module: Module) -> None:
    """Delete the calls to `free`, which an outer sweep cannot follow. The arena frees memory."""
    for call in module.calls("free"):
        call.erase()


def calloc_shadows(module: Module) -> None:
    """Merge the `malloc` and the `memset` of each shadow allocation into one `calloc`.

    An outer sweep must know what a `memset` clears, and cannot tell through the tape.
    """
    for call in module.calls("malloc"):
        if "'mi" not in call.result:  # Enzyme's suffix for a shadow allocation
            continue
        block, size = call.block.instructions, call.operands[0].value
        memset = next(x for x in block[block.index(call) + 1 :] if not _may_cache_address(x))
        arguments = [operand.value for operand in memset.operands[:3]]
        if memset.callee.startswith("llvm.memset.") and arguments == [call.result, "0", size]:
            call.replace(f"{call.result} = call noalias nonnull ptr @calloc(i64 1, i64 {size})")
            memset.erase()
    module.declare(_CALLOC)


def _may_cache_address(instruction: Instruction) -> bool:
    """Return whether Enzyme may have emitted this to put a new shadow's address on the tape."""
    if instruction.opcode in ("load", "store"):
        return instruction.type == "ptr"
    return instruction.opcode in ("getelementptr", "add", "mul", "shl")


def guard_tape_sizes(module: Module) -> None:
    """Allocate nothing for a tape whose size has overflowed.

    Enzyme allocates an inner loop's tape ahead of the outer loop, and so ahead of the test that
    skips the inner one. If that never runs, its trip count can be negative. Such a tape is never
    accessed, but the arena would raise, and an outer sweep would try to clear it. If the loop does
    run, `check_trip_counts` raises first.
    """
    for function in module.functions:
        names = function.fresh_names("tape")
        for call in function.calls("malloc"):
            if "_malloccache" in call.result and (size := call.operands[0]).is_local:
                _replace_with_guarded_malloc(call, size.value, next(names))


def _replace_with_guarded_malloc(call: Instruction, size: str, name: str) -> None:
    call.insert_before(
        f"{name}.requested = freeze i64 {size}",  # Enzyme's flags make an overflow poison
        f"{name}.is_valid = icmp ult i64 {name}.requested, {_OVERFLOWED_SIZE}",
        f"{name}.size = select i1 {name}.is_valid, i64 {name}.requested, i64 0",
    )
    call.replace(f"{call.result} = call noalias nonnull ptr @malloc(i64 {name}.size)")


def expand_reallocs(module: Module) -> None:
    """Replace each `realloc`, which an outer sweep cannot follow, by a `malloc` and a `memcpy`.

    The tape of a loop of unknown length starts as null, and doubles whenever it is full. An outer
    sweep must be told the type that the copy moves, or it infers that of the first entry only.
    """
    integer_tags = module.tags_of_type(_TBAA_NAMES["Integer"])
    for function in module.functions:
        names = function.fresh_names("grown")
        for call, element_type in _reallocs_with_types(function, integer_tags).items():
            name, (old, size) = next(names), (operand.value for operand in call.operands)
            _replace_with_guarded_malloc(call, size, name)
            tag = ""
            if element_type:
                call.attach("enzyme_type", pointer_to(element_type))
                tag = tbaa_tag(_TBAA_NAMES[element_type])  # for a second sweep over the first
            arguments = f"ptr {call.result}, ptr {old}, i64 {name}.copied, i1 false"
            call.insert_after(
                f"{name}.is_first = icmp eq ptr {old}, null",
                f"{name}.half = lshr i64 {name}.size, 1",
                f"{name}.copied = select i1 {name}.is_first, i64 0, i64 {name}.half",
                f"call void @llvm.memcpy.p0.p0.i64({arguments}){tag}",
            )
    module.declare(_MALLOC, _MEMCPY)


def tbaa_tag(name: str) -> str:
    kind = f'!{{!"{name}", !{{!"root of {name}"}}, i64 0}}'
    return f", !tbaa !{{{kind}, {kind}, i64 0}}"


def _reallocs_with_types(
    function: Function, integer_tags: set[str]
) -> dict[Instruction, str | None]:
    """Map each `realloc` to Enzyme's type for the contents of its memory, if there is just one."""
    if not (calls := function.calls("realloc")):
        return {}
    derived: defaultdict[str, list[str]] = defaultdict(list)  # `*p` stands for the pointer at p
    stored, integers = dict[str, str | None](), computed_integers(function)
    for each in function.instructions("getelementptr", "phi", "load", "store"):
        if each.opcode == "store":
            value, address = each.operands
            # A constant of any other type may be a float's bits, or a null that is overwritten.
            if value.is_local or value.type in ("i1", "i8", "double"):
                is_integer = value.type in ("i32", "i64") and (
                    value.value in integers or each.attached("tbaa") in integer_tags
                )
                stored[address.value] = "Integer" if is_integer else _ENZYME_TYPES.get(value.type)
                if value.type == "ptr":  # an inner loop's tape is kept on the outer loop's
                    derived[value.value].append(f"*{address.value}")
        elif each.opcode == "getelementptr" or each.type == "ptr":
            for source in (x.value for x in each.operands if x.type == "ptr" and x.is_local):
                derived[f"*{source}" if each.opcode == "load" else source].append(each.result)

    aliases = functools.cache(lambda: _AliasClasses(function))

    def element_type(call: Instruction) -> str | None:
        addresses = own = reachable([call.result, call.operands[0].value], derived.__getitem__)
        if addresses.isdisjoint(stored):  # it is written through a pointer that was loaded again
            classes = aliases()
            addresses = {each for each in stored if classes.of(each) == classes.of(call.result)}
        types = {stored[address] for address in addresses if address in stored}
        if not types:  # LLVM deletes the stores in a copy of the loop that goes on to raise
            loads = (x for x in function.instructions("load") if x.operands[0].value in own)
            types = {_ENZYME_TYPES.get(load.type) for load in loads}
        return types.pop() if len(types) == 1 else None

    return {call: element_type(call) for call in calls}


class _AliasClasses:
    """Classes of pointers that may point into the same memory (Steensgaard, 1996)."""

    def __init__(self, function: Function) -> None:
        self._parents: dict[str, str] = {}
        self._contents: dict[str, str] = {}  # for a class, a pointer that its memory holds
        for each in function.instructions("getelementptr", "phi", "load", "store"):
            pointers = [x.value for x in each.operands if x.type == "ptr" and x.is_local]
            if each.opcode in ("getelementptr", "phi"):
                for source in pointers:
                    self._merge(each.result, source)
            elif each.type == "ptr" and len(pointers) == len(each.operands):
                held = each.result or pointers[0]
                self._merge(held, self._contents.setdefault(self.of(pointers[-1]), held))

    def of(self, pointer: str) -> str:
        """Return the pointer that stands for a class."""
        while pointer in self._parents:
            pointer = self._parents[pointer]
        return pointer

    def _merge(self, first: str, second: str) -> None:
        if (first := self.of(first)) != (second := self.of(second)):
            self._parents[first] = second
            if held := self._contents.pop(first, None):
                self._merge(held, self._contents.setdefault(second, held))


def annotate_loaded_pointers(module: Module) -> None:
    """Mark each address that is loaded, as from the tape, as a pointer.

    Enzyme gives a phi of unknown type a null shadow for an inactive array. It copies this mark to
    the loads of shadows, so that a second sweep over the first knows their type too.
    """
    for load in module.instructions("load"):
        if load.type == "ptr" and not load.attached("tbaa"):
            load.metadata += tbaa_tag(_TBAA_NAMES["Pointer"])


def zero_allocations(module: Module) -> None:
    """Replace each `malloc` by `calloc`.

    Forward mode leaves a tangent uninitialised if it takes the write to that memory for inactive.
    """
    for call in module.calls("malloc"):
        call.set_callee("calloc", ["i64 1", call.operands[0].text])
    module.declare(_CALLOC, _MALLOC, _MEMCPY)
