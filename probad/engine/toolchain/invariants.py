"""Lift out of a loop what is the same in every turn, even if it has branches of its own.

LLVM stops at the first phi, so a normaliser with an `if` would be worked out again for each row.
Its vectoriser also takes exponential time over a long run of such instructions. Here a phi that
chooses among invariant values by invariant conditions becomes a select before the loop.
"""

import itertools
import re
from collections.abc import Iterator

from .flow import FUNCTION, NAME, Flow

_DEFINITION = re.compile(rf"  ({NAME}) = (.*)")
# These can run where they were not asked for: they neither trap nor touch memory.
_HARMLESS = re.compile(
    r"(f(add|sub|mul|div|neg|cmp|pext|ptrunc)|icmp|select|and|or|xor|[sz]ext|trunc|[su]itofp) "
    r"|freeze |(tail )?call [\w ]*@(probad\.value\.|llvm\.(fabs|floor|ceil|copysign|is\.fpclass)\b)"
)
_PHI = re.compile(r"phi (?:[a-z]+ )*?(double|float|i\d+) (\[.*)")
_INCOMING = re.compile(rf"\[ ({NAME}|[-+\w.]+), ({NAME}) \]")
_BRANCH = re.compile(rf"  br i1 ({NAME}), label ({NAME}), label ({NAME})")


def lifted(text: str) -> str | None:
    """None if there is no such phi, and so nothing that LLVM has not done."""
    numbers, count = itertools.count(), 0

    def rewrite(function: re.Match[str]) -> str:
        nonlocal count
        flow = Flow(function[0])
        count += sum(_Loop(flow, body, numbers).lift() for body in flow.innermost_loops())
        return str(flow)

    text = FUNCTION.sub(rewrite, text)
    return text if count else None


class _Loop:
    def __init__(self, flow: Flow, body: list[str], numbers: Iterator[int]) -> None:
        self._flow, self._body, self._numbers = flow, body, numbers
        lines = (_DEFINITION.match(line) for label in body for line in flow.blocks[label])
        self._inside = {match[1] for match in lines if match}
        self._lifted: list[str] = []

    def lift(self) -> int:
        """Returns the number of phis that left the loop."""
        flow, count, kept = self._flow, 0, dict[str, list[str]]()
        for label in self._body:
            kept[label] = []
            has_choice = label != self._body[0] and _PHI.search(flow.blocks[label][0])
            arrivals = self._arrivals(label) if has_choice else None
            for line in flow.blocks[label]:
                match = _DEFINITION.match(line)
                phi = match and arrivals and _PHI.match(match[2])
                if not (match and (phi or _HARMLESS.match(match[2])) and self._is_fixed(match[2])):
                    kept[label].append(line)
                    continue
                self._inside.remove(match[1])
                if phi and arrivals:
                    line, count = self._select(match[1], phi, arrivals), count + 1
                self._lifted.append(line)
        if count:
            flow.blocks.update(kept)
            flow.blocks[flow.dominators[self._body[0]]][-1:-1] = self._lifted
        return count

    def _is_fixed(self, expression: str) -> bool:
        return self._inside.isdisjoint(re.findall(NAME, expression))

    def _emit(self, expression: str) -> str:
        name = f"%lifted.{next(self._numbers)}"
        self._lifted.append(f"  {name} = {expression}")
        return name

    def _select(self, name: str, phi: re.Match[str], arrivals: dict[str, str]) -> str:
        kind, incoming = phi[1], _INCOMING.findall(phi[2])
        choices = [each for each in incoming if each[0] not in ("undef", "poison")]
        result = choices.pop()[0] if choices else "zeroinitializer"
        for value, source in choices:
            result = self._emit(f"select i1 {arrivals[source]}, {kind} {value}, {kind} {result}")
        return f"  {name} = freeze {kind} {result}"

    def _arrivals(self, merge: str) -> dict[str, str] | None:
        """By predecessor, whether a turn that gets here comes from it. None if that varies."""
        flow = self._flow
        region = flow.between(flow.dominators[merge], [merge])
        reached, arrivals = {region[0]: "true"}, {}
        for label in region[:-1]:
            # A way that never gets to the merge says nothing about how it is reached.
            ways = [each for each in dict.fromkeys(flow.successors[label]) if each in region[1:]]
            tests = self._tests(flow.blocks[label][-1]) if len(ways) > 1 else {ways[0]: "true"}
            if tests is None:
                return None
            for way in ways:
                # Selects, since a test in a block that is not reached may be poison.
                taken = self._emit(f"select i1 {reached[label]}, i1 {tests[way]}, i1 false")
                reached[way] = self._emit(f"or i1 {reached.get(way, 'false')}, {taken}")
                if way == merge:
                    arrivals[label] = taken
        return arrivals

    def _tests(self, terminator: str) -> dict[str, str] | None:
        """By target, the condition under which a branch goes there."""
        branch = _BRANCH.match(terminator)
        if not (branch and self._is_fixed(branch[1])):
            return None
        return {branch[2]: branch[1], branch[3]: self._emit(f"xor i1 {branch[1]}, true")}
