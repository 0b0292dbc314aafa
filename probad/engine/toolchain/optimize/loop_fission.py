"""Split a row's derivatives in three, so that the arithmetic in the middle can run on SIMD lanes.

Indexing a vector parameter, a dot product and adding to a vector's gradient each stop a loop over
rows from vectorising. So a block of rows goes through three loops, which pass values in a buffer:

1. The head reads memory, runs the inner loops and raises any exception.
2. The middle does the arithmetic, and gives the terms that are summed in registers.
3. The tail adds to the sums in memory.

Each stage is a copy of the whole function that keeps only its own effects, and reads from the
buffer what an earlier one has worked out. LLVM then deletes the rest. So the choice of what to
pass on affects speed alone.
"""

import enum
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import llvmlite.binding as llvm

from ..flow import NAME, Flow

STAGES = ("head", "middle", "tail")
BLOCK_ROWS = 128
_SLOT_WORDS = BLOCK_ROWS + 8  # the padding spreads the slots over the cache's sets
_MOST_SLOTS = 64
BUFFER_WORDS = _MOST_SLOTS * _SLOT_WORDS


class Role(enum.StrEnum):
    """What an argument is to the loop. Nothing that is written overlaps anything else."""

    SHARED = "shared"  # the same for every row
    OWN = "own"  # differs by row
    TERMS = "terms"  # memory that each row overwrites
    SUMS = "sums"  # memory that each row adds to


_DEFINITION = re.compile(rf"  ({NAME}) = (.*)")
_ADDRESS = re.compile(
    rf"  (?:store .*, ptr ({NAME}),|.*@llvm\.mem(?:set|cpy)\S*\(ptr [^,]*?({NAME}),)"
)
_HINT = re.compile(r".*call void @llvm\.(assume|experimental\.noalias)")
_EFFECT = re.compile(
    r"  (\S+ = )?(store|alloca|atomicrmw|cmpxchg|invoke|(tail )?call [^@]*@"
    r"(?!probad\.value\.|llvm\.(?!mem|lifetime|trap)))"
)
_RAISE, _RETURN = "@probad_raise(", "  ret void"
# What each type is in the buffer, with the casts there and back.
_HELD = {"double": ("double", "bitcast", "bitcast"), "float": ("double", "fpext", "fptrunc")}
_HELD |= {f"i{bits}": ("i64", "zext", "trunc") for bits in (1, 8, 16, 32)}
_HELD["i64"] = ("i64", "bitcast", "bitcast")


class Row(NamedTuple):
    """A function in LCSSA form that names every value. `types` has those of its arguments too."""

    name: str
    text: str
    roles: Mapping[str, str]
    types: Mapping[str, str]

    @classmethod
    def of(cls, function: llvm.ValueRef, module: str, roles: Iterable[str]) -> "Row":
        """From the module's text, since a function printed alone numbers its metadata anew."""
        pattern = rf"^define [^@\n]*@{re.escape(function.name)}\(.*?^}}$"
        (text,) = re.findall(pattern, module, re.S | re.M)
        spelt = {name.strip('%"'): name for name in re.findall(NAME, text)}
        arguments = list(function.arguments)
        values = [*arguments, *(each for block in function.blocks for each in block.instructions)]
        types = {spelt[value.name]: str(value.type) for value in values if value.name in spelt}
        names = (spelt[argument.name] for argument in arguments)
        return cls(function.name, text, dict(zip(names, roles, strict=True)), types)


def unsplit(name: str, argument_types: Iterable[str]) -> str:
    """Stages of which the middle one does it all."""
    kinds = list(argument_types)
    arguments = ", ".join(f"{kind} %a{index}" for index, kind in enumerate(kinds))
    calls = {"middle": f"  call void @{name}({arguments})\n"}
    return f"declare void @{name}({', '.join(kinds)})\n" + "".join(
        f"define void @{name}.{stage}(ptr, {arguments}) alwaysinline {{\n"
        f"{calls.get(stage, '')}  ret void\n}}\n"
        for stage in STAGES
    )


def split(row: Row, optimised: Callable[[str], str]) -> str | None:
    """The three functions, or None. `optimised` gives what LLVM leaves of one."""
    parts = _Parts(row)
    if not parts.can_be_split():
        return None

    def needed(stage: str, offered: list[str], given: Collection[str]) -> list[str]:
        left = set(
            re.findall(r"call \w+ @probe\.(\d+)", optimised(parts.probe(stage, offered, given)))
        )
        return [value for index, value in enumerate(offered) if str(index) in left]

    early = parts.read_or_looped()
    for_tail = needed("tail", [*early, *parts.arithmetic(early)], ())
    from_middle = [value for value in for_tail if value not in early]
    for_middle = needed("middle", early, from_middle)
    from_head = [value for value in early if value in for_tail or value in for_middle]
    slots = {value: slot for slot, value in enumerate([*from_head, *from_middle])}
    if not 0 < len(slots) <= _MOST_SLOTS or parts.would_repeat_a_loop(from_head):
        return None
    passing = ((), from_head), (for_middle, from_middle), (for_tail, ())
    return "\n".join(parts.stage(s, *each, slots) for s, each in zip(STAGES, passing, strict=True))


class _Parts:
    def __init__(self, row: Row) -> None:
        self._row, self._flow = row, Flow(row.text)
        flow = self._flow
        self._loops = [flow.between(header, back) for header, back in flow.latches.items()]
        self._lines = [line for label in flow.order for line in flow.blocks[label]]
        found = ((label, _DEFINITION.match(x)) for label in flow.order for x in flow.blocks[label])
        self._values = {match[1]: (label, match[2]) for label, match in found if match}
        self._users: dict[str, list[str]] = {}
        for value, (_, expression) in self._values.items():
            for operand in re.findall(NAME, expression):
                self._users.setdefault(operand, []).append(value)
        looped = {label for loop in self._loops for label in loop}
        self._looped = {value for value, (label, _) in self._values.items() if label in looped}
        self._terms, self._sums = self._addresses(Role.TERMS), self._addresses(Role.SUMS)
        written = self._terms | self._sums
        loads = (user for each in written for user in self._users.get(each, ()))
        self._late = self._following(user for user in loads if self._is(user, "load "))
        phis = (value for value in self._values if self._is(value, "phi "))
        self._varying = self._following([*self._arguments(Role.OWN), *phis])

    def can_be_split(self) -> bool:
        """It must write only terms and sums, and read them back only to add to the sums."""
        if self._lines.count(_RETURN) != 1 or [loop[0] for loop in self._loops] != list(
            self._flow.latches
        ):
            return False
        for line in self._lines:
            stage = self._stage_of(line)
            if _EFFECT.match(line) and not stage:
                return False
            is_sum_or_value = stage == "tail" or _DEFINITION.match(line)
            if not is_sum_or_value and not self._late.isdisjoint(re.findall(NAME, line)):
                return False
        reads_terms = any(self._is(u, "load ") for t in self._terms for u in self._users.get(t, ()))
        return not reads_terms and self._terms.isdisjoint(self._sums)

    def read_or_looped(self) -> list[str]:
        """Values that come from memory or out of a loop, which SIMD lanes cannot get."""
        merged = self._following(self._looped, lambda value: self._is(value, "phi "))
        return [v for v in self._passable() if v in merged or self._is(v, "load ")]

    def arithmetic(self, early: Collection[str]) -> list[str]:
        is_real = ("double", "float").__contains__
        return [
            value
            for value in self._passable()
            if value not in early and (is_real(self._row.types[value]) or self._is(value, "fcmp "))
        ]

    def would_repeat_a_loop(self, from_head: Collection[str]) -> bool:
        """Whether a loop that adds to the sums would have to run in the head as well."""
        for loop in self._loops:
            lines = [line for label in loop for line in self._flow.blocks[label]]
            own = (value for value, (label, _) in self._values.items() if label in loop)
            if "tail" in map(self._stage_of, lines) and self._following(own) & set(from_head):
                return True
        return False

    def probe(self, stage: str, offered: list[str], given: Collection[str]) -> str:
        """The stage with an opaque call for each value that it may take."""
        kinds = [self._row.types[value] for value in offered]
        opening = [f"  {v} = call {kinds[k]} @probe.{k}()" for k, v in enumerate(offered)]
        declarations = (
            f"declare {kind} @probe.{index}() nounwind willreturn memory(none)\n"
            for index, kind in enumerate(kinds)
        )
        stores = {v: [f"  store volatile {self._row.types[v]} {v}, ptr %buffer"] for v in given}
        return "".join(declarations) + self._copy(stage, opening, offered, stores)

    def stage(
        self, stage: str, taken: Collection[str], given: Collection[str], slots: Mapping[str, int]
    ) -> str:
        opening, stores = [], {_RETURN: list[str]()}
        for value in (*taken, *given):
            kind, slot = self._row.types[value], f"%slot.{slots[value]}"
            (held, widen, narrow), offset = _HELD[kind], slots[value] * _SLOT_WORDS
            opening.append(f"  {slot} = getelementptr inbounds i64, ptr %buffer, i64 {offset}")
            if value in taken:
                opening.append(f"  {slot}.held = load {held}, ptr {slot}")
                opening.append(f"  {value} = {narrow} {held} {slot}.held to {kind}")
                continue
            # Stored on every path, since a masked store is slow.
            opening.append(f"  {slot}.local = alloca {kind}")
            stores[value] = [f"  store {kind} {value}, ptr {slot}.local"]
            stores[_RETURN] += [
                f"  {slot}.last = load {kind}, ptr {slot}.local",
                f"  {slot}.held = {widen} {kind} {slot}.last to {held}",
                f"  store {held} {slot}.held, ptr {slot}",
            ]
        return self._copy(stage, opening, taken, stores)

    def _copy(
        self,
        stage: str,
        opening: list[str],
        taken: Collection[str],
        stores: Mapping[str, list[str]],
    ) -> str:
        """`stores` has the lines to follow a value's block, or to come before the return."""
        row, lines = self._row, ["opening:", *opening, f"  br label {self._flow.order[0]}"]
        for label, block in self._flow.blocks.items():
            lines.append(f"{label[1:]}:")
            defined = [match[1] if (match := _DEFINITION.match(x)) else "" for x in block]
            lines += [
                line
                for line, value in zip(block[:-1], defined, strict=False)
                if value not in taken
                and self._stage_of(line) in (stage, None)
                and not _HINT.match(line)
            ]
            lines += [line for key in (*defined, block[-1]) for line in stores.get(key, ())]
            lines.append(block[-1])
        arguments = ", ".join(f"{row.types[name]} {name}" for name in row.roles)
        head = (
            f"define void @{row.name}.{stage}(ptr %buffer, {arguments}) alwaysinline mustprogress"
        )
        return "\n".join([f"{head} {{", *lines, "}"])

    def _stage_of(self, line: str) -> str | None:
        """The one that has this effect."""
        if match := _ADDRESS.match(line):
            address = match[1] or match[2]
            return "middle" if address in self._terms else "tail" if address in self._sums else None
        return "head" if _RAISE in line else None

    def _passable(self) -> list[str]:
        """What is the same for all rows is better left for LLVM to lift out of the loop."""
        chosen = self._varying - self._looped - self._late
        return [v for v in self._values if v in chosen and self._row.types.get(v) in _HELD]

    def _arguments(self, role: Role) -> list[str]:
        return [name for name, each in self._row.roles.items() if each == role]

    def _addresses(self, role: Role) -> set[str]:
        return self._following(self._arguments(role), lambda v: self._row.types.get(v) == "ptr")

    def _following(
        self, values: Iterable[str], is_wanted: Callable[[str], bool] = lambda _: True
    ) -> set[str]:
        """These values, and the wanted ones that are worked out from them."""
        pending = list(values)
        found = set(pending)
        while pending:
            new = {each for each in self._users.get(pending.pop(), ()) if is_wanted(each)} - found
            found |= new
            pending += new
        return found

    def _is(self, value: str, operation: str) -> bool:
        return self._values[value][1].startswith(operation)
