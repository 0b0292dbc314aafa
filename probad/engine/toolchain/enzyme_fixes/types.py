"""Passes that annotate integers and floats for Enzyme's type analysis."""

from collections import defaultdict
from collections.abc import Iterator

from ..cfg import DefUse
from ..ir import FLOATS, Function, Instruction, Module

_INTEGER = '!{!"Unknown", i32 -1, !{!"Integer"}}'
_ARITHMETIC = ("add", "sub", "mul", "sdiv", "udiv", "srem", "urem")
_SHIFTS = ("shl", "lshr", "ashr")
_INTRINSICS = tuple(f"llvm.{name}.i" for name in ("abs", "smax", "smin", "umax", "umin"))
_REINTERPRETING_CASTS = ("ptrtoint", "ptrtoaddr", "bitcast")
_BARRIERS = ("icmp", "load", "getelementptr", "call")  # the result does not hold an operand's bits


def annotate_integers(module: Module) -> None:
    """Mark the results of arithmetic on plain integers as integers.

    An `i64` may hold the bits of a float or an address, and Enzyme fails where it cannot tell. It
    cannot for the loop counters that its own reverse sweeps read back from the tape.
    """
    for function in module.functions:
        reinterpreted = _reinterpreted_values(function)
        for each in function.instructions(*_ARITHMETIC, *_SHIFTS, "call"):
            if _is_arithmetic(each) and each.result not in reinterpreted and not each.metadata:
                each.attach("enzyme_type", _INTEGER)


def annotate_floats(module: Module) -> None:
    """Mark the floats that opaque functions return as floats.

    Enzyme does not trust the type `double`, and fails on a phi of such a result if the phi is
    only stored, as in the special cases of a complex square root.
    """
    for name in module.declared("probad."):
        function = module.symbols[name]
        if (kind := function.return_type) in FLOATS and '"enzyme_type"' not in function.header:
            typed = f'"enzyme_type"="{{[-1]:Float@{kind}}}" {kind} @'
            function.header = function.header.replace(f"{kind} @", typed, 1)


def annotate_arrays(module: Module) -> None:
    """Mark each allocation that is only accessed as floats of one type as an array of them.

    LLVM merges neighbouring stores of 0.0 into a `memset` or a store of an integer, with no type.
    Unless Enzyme knows of floats at those very offsets, it keeps the old elements' derivatives.
    """
    for function in module.functions:
        if not (allocations := function.calls("malloc", "calloc")):
            continue
        chains, found = DefUse(function.instructions()), defaultdict[str, set[str]](set)
        for address, kind in _typed_accesses(function):
            for origin in chains.origins(address):
                found[origin].add(kind)
        for call in allocations:
            kinds = found[call.result]
            if len(kinds) == 1 and kinds <= set(FLOATS) and not call.attached("enzyme_type"):
                call.attach("enzyme_type", pointer_to(f"Float@{kinds.pop()}"))


def pointer_to(element: str) -> str:
    """Return the metadata for a pointer to any number of elements of one of Enzyme's types."""
    return f'!{{!"Unknown", i32 -1, !{{!"Pointer", i32 -1, !{{!"{element}"}}}}}}'


def _typed_accesses(function: Function) -> Iterator[tuple[str, str]]:
    """Yield the address and the type of each access to memory, except for untyped zeros."""
    accesses = function.instructions("load", "store")
    tagged = {x.attached("tbaa"): x.type for x in accesses if x.type in FLOATS}
    tagged.pop("", None)
    for access in accesses:
        tag = access.attached("tbaa")
        if tag or access.operands[0].value != "0":
            yield access.operands[-1].value, tagged.get(tag, access.type)
    for copy in function.calls("llvm.memcpy."):
        for operand in copy.operands[:2]:
            yield operand.value, tagged.get(copy.attached("tbaa"), "i8")


def computed_integers(function: Function) -> set[str]:
    """Return the values that are plain integers if their type is. A loaded one may be anything."""
    computed = {each.result for each in function.instructions() if each.opcode != "load"}
    return computed - _reinterpreted_values(function)


def _is_arithmetic(instruction: Instruction) -> bool:
    if instruction.opcode in _SHIFTS:
        # LLVM shifts by whole bytes to extract a float from a wider word.
        amount = instruction.operands[1].value
        return not (amount.isdigit() and int(amount) % 8 == 0)
    return instruction.opcode in _ARITHMETIC or instruction.callee.startswith(_INTRINSICS)


def _reinterpreted_values(function: Function) -> set[str]:
    """Return the values that derive from the bits of an address or a float."""
    if not (casts := [each.result for each in function.instructions(*_REINTERPRETING_CASTS)]):
        return set()
    chains = DefUse(function.instructions())
    return chains.dependents(casts, lambda x: x.opcode not in _BARRIERS or _is_arithmetic(x))
