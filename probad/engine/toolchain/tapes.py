"""Mend the allocations that a reverse sweep makes for its tape, the values that it keeps."""

import itertools
import re
from collections.abc import Iterator

from .flow import FUNCTION, NAME, following
from .integers import computed_integers

_FREE = re.compile(r"^  (?:tail )?call void @free\(.*\n", re.M)
_MALLOC = re.compile(r"^  (\S*_malloccache\S*) = .* @malloc\(i64 (?:noundef )?(%[^)]+)\).*$", re.M)
_ANY_MALLOC = re.compile(r"@malloc\((i64 (?:noundef )?(?:%[^)]+|\d+))\)(?: #\d+)?")
_REALLOC = re.compile(r"^  (\S+) = .* @realloc\(ptr [^,]*?([^ ,]+), i64 [^)]*?([^ )]+)\).*$", re.M)
# Between allocating a shadow and clearing it, Enzyme only puts its address on the tape.
_SHADOW = re.compile(
    r"""^  (%"[^"]*'mi[^"]*") = .* @malloc\(i64 (?:noundef )?([^)]+)\).*\n"""
    r"((?:  (?:store ptr |\S+ = (?:load ptr|getelementptr|add|mul|shl)\b).*\n)*)"
    r"  (?:tail )?call void @llvm\.memset\S*\(ptr [^,]*\1, i8 0, i64 \2, .*\n",
    re.M,
)
_ADDRESS = re.compile(rf"^  ({NAME}) = (?:phi ptr (.*)|getelementptr .*?, ptr ({NAME}))", re.M)
_LOAD = re.compile(rf"^  ({NAME}) = load ptr, ptr ({NAME})", re.M)
_STORE = re.compile(rf"^  store (\w+) ({NAME}), ptr ({NAME})", re.M)
_ENZYME_TYPES = {"double": "Float@double", "i1": "Integer", "i8": "Integer", "ptr": "Pointer"}
_DECLARATIONS = {
    "@calloc(": "declare noalias ptr @calloc(i64, i64)",
    "@malloc(": "declare noalias ptr @malloc(i64)",
    "@llvm.memcpy.p0.p0.i64(": "declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)",
}
_WRAPPED = 1 << 56  # bytes


def mended(text: str, stage: int) -> str:
    """Leave only plain allocations. An outer sweep cannot follow `realloc` and `free`."""
    prefixes = (f"%tape{stage}.{number}." for number in itertools.count())
    text = _FREE.sub("", text)
    # An outer sweep must know what a `memset` clears, and cannot tell through the tape.
    text = _SHADOW.sub(r"  \1 = call noalias nonnull ptr @calloc(i64 1, i64 \2)\n\3", text)
    text = _MALLOC.sub(lambda call: _allocation(next(prefixes), *call.groups()), text)
    text = FUNCTION.sub(lambda function: _without_realloc(function[0], prefixes), text)
    return _with_declarations(text)


def with_memory_cleared(text: str) -> str:
    """A forward sweep leaves a tangent as it was allocated, if it takes the write for inactive."""
    return _with_declarations(_ANY_MALLOC.sub(r"@calloc(i64 1, \1)", text))


def _with_declarations(text: str) -> str:
    declared = "".join(re.findall(r"^declare .*", text, flags=re.M))
    return "\n".join(
        [text, *(line for name, line in _DECLARATIONS.items() if name not in declared)]
    )


def _allocation(prefix: str, result: str, size: str) -> str:
    """Allocate nothing for a size that has wrapped around.

    An inner loop's tape is allocated ahead of the outer loop, and so ahead of the test that skips
    the inner one. If that never runs, its trip count can be negative. Such a tape is never
    touched, but the arena would raise, and an outer sweep would try to clear it.
    """
    # Frozen, because Enzyme has promised LLVM that the size does not overflow.
    return f"""\
  {prefix}asked = freeze i64 {size}
  {prefix}is_real = icmp ult i64 {prefix}asked, {_WRAPPED}
  {prefix}size = select i1 {prefix}is_real, i64 {prefix}asked, i64 0
  {result} = call noalias nonnull ptr @malloc(i64 {prefix}size)"""


def _without_realloc(function: str, prefixes: Iterator[str]) -> str:
    if "@realloc(" not in function:
        return function
    derived: dict[str, list[str]] = {}
    for name, incoming, base in _ADDRESS.findall(function):
        for source in re.findall(rf"\[ ({NAME}),", incoming) or [base]:
            derived.setdefault(source, []).append(name)
    for name, address in _LOAD.findall(function):
        derived.setdefault(f"*{address}", []).append(name)
    stored, integers = {}, computed_integers(function)
    for kind, value, address in _STORE.findall(function):
        if kind == "ptr":  # an inner loop's tape is kept on the outer one's
            derived.setdefault(value, []).append(f"*{address}")
        is_integer = kind in ("i32", "i64") and value in integers
        stored[address] = "Integer" if is_integer else _ENZYME_TYPES.get(kind)

    def replace(call: re.Match[str]) -> str:
        addresses = following(derived, (call[1], call[2]))
        kinds = {stored[address] for address in addresses if address in stored}
        kind = kinds.pop() if len(kinds) == 1 else None
        return _doubling(next(prefixes), call[1], call[2], call[3], kind)

    return _REALLOC.sub(replace, function)


def _doubling(prefix: str, result: str, old: str, size: str, kind: str | None) -> str:
    """The tape of a loop of unknown length starts as null, and doubles whenever it is full.

    An outer sweep must know what the copy moves, and by itself looks only at the first entry.
    """
    holds = f'!{{!"Unknown", i32 -1, !{{!"Pointer", i32 -1, !{{!"{kind}"}}}}}}'
    return f"""{_allocation(prefix, result, size)}{f", !enzyme_type {holds}" if kind else ""}
  {prefix}is_first = icmp eq ptr {old}, null
  {prefix}half = lshr i64 {prefix}size, 1
  {prefix}kept = select i1 {prefix}is_first, i64 0, i64 {prefix}half
  call void @llvm.memcpy.p0.p0.i64(ptr {result}, ptr {old}, i64 {prefix}kept, i1 false)"""
