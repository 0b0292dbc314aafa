"""Analyses of a function: its control-flow graph, dominators, loops and def-use chains.

Each is a snapshot, to be made again after an edit to the branches or operands that it describes.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from .ir import Function, Instruction

Node = TypeVar("Node")

_DERIVE_POINTERS = ("getelementptr", "phi", "select", "freeze")


def reachable(roots: Iterable[Node], neighbours: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """Return the nodes of a graph that can be reached from `roots`, and the roots themselves."""
    pending = list(roots)
    found = set(pending)
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += new
    return found


class DefUse:
    """The instruction that defines each value, and the values that are computed from it."""

    def __init__(self, instructions: Iterable[Instruction]) -> None:
        self.definitions = {each.result: each for each in instructions if each.result}
        self.users: defaultdict[str, list[Instruction]] = defaultdict(list)
        for user in self.definitions.values():
            for value in user.uses:
                self.users[value].append(user)

    def dependents(
        self, values: Iterable[str], through: Callable[[Instruction], bool] = lambda _: True
    ) -> set[str]:
        """Return `values` and their transitive users, following only those that pass `through`."""
        return reachable(values, lambda v: (user.result for user in self.users[v] if through(user)))

    def origins(self, *pointers: str) -> set[str]:
        """Return the pointers, and all those that they derive from by offsets and choices."""

        def sources(pointer: str) -> list[str]:
            definition = self.definitions.get(pointer)
            if not definition or definition.opcode not in _DERIVE_POINTERS:
                return []
            return [x.value for x in definition.operands if x.type == "ptr" and x.is_local]

        return reachable(pointers, sources)


class ControlFlowGraph:
    """The edges between a function's blocks. `order` is the reverse postorder from the entry."""

    def __init__(self, function: Function) -> None:
        self.blocks, self.entry = function.blocks, function.entry.label
        self.successors = {label: block.successors for label, block in self.blocks.items()}
        self.order = list(self._postorder())[::-1]
        self._rank = {label: rank for rank, label in enumerate(self.order)}
        self.predecessors: dict[str, list[str]] = {label: [] for label in self.blocks}
        for label in self.order:
            for successor in dict.fromkeys(self.successors[label]):
                self.predecessors[successor].append(label)

    def instructions(self, labels: Iterable[str]) -> list[Instruction]:
        return [each for label in labels for each in self.blocks[label].instructions]

    @functools.cached_property
    def dominators(self) -> dict[str, str]:
        """Each block's immediate dominator (Cooper, Harvey and Kennedy, 2001)."""
        found, has_converged = {self.entry: self.entry}, False

        def intersect(a: str, b: str) -> str:
            while a != b:
                a, b = (found[a], b) if self._rank[a] > self._rank[b] else (a, found[b])
            return a

        while not has_converged:
            before = dict(found)
            for label in self.order[1:]:
                known = [each for each in self.predecessors[label] if each in found]
                found[label] = functools.reduce(intersect, known)
            has_converged = found == before
        return found

    def region(self, first: str, last: list[str]) -> list[str]:
        """List in order `first` and the blocks that reach one of `last` without passing it."""
        found = reachable(last, lambda label: () if label == first else self.predecessors[label])
        return sorted({first, *found}, key=self._rank.__getitem__)

    def returning(self) -> set[str]:
        """Return the blocks that can reach a `ret`. Enzyme reverses no others: they only raise."""
        returns = [label for label in self.order if self.blocks[label].terminator.opcode == "ret"]
        return set(self.region(self.entry, returns))

    @functools.cached_property
    def latches(self) -> dict[str, list[str]]:
        """The sources of the back edges to each loop header."""
        return {
            label: back
            for label in self.order
            if (back := [p for p in self.predecessors[label] if self._rank[p] >= self._rank[label]])
        }

    @functools.cached_property
    def loops(self) -> dict[str, list[str]]:
        """The blocks of each loop by header. The header is first unless the loop is irreducible."""
        return {header: self.region(header, latches) for header, latches in self.latches.items()}

    def _postorder(self) -> Iterator[str]:
        seen, stack = {self.entry}, [(self.entry, iter(self.successors[self.entry]))]
        while stack:
            successor = next((each for each in stack[-1][1] if each not in seen), None)
            if successor is None:
                yield stack.pop()[0]
            else:
                seen.add(successor)
                stack.append((successor, iter(self.successors[successor])))
