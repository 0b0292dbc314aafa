"""The loops of a function, found from its blocks' successors."""

from collections.abc import Iterable

from .enzyme import EnzymeError

Graph = dict[str, list[str]]


class Loops:
    """The first block of the graph is the entry. A loop goes by the name of its header."""

    def __init__(self, successors: Graph, returns: Iterable[str]) -> None:
        self._successors = successors
        self._predecessors: Graph = {name: [] for name in successors}
        for name, targets in successors.items():
            for target in targets:
                self._predecessors[target].append(name)
        self.latches = _latches(successors)
        self.blocks = {
            header: self._leading_to(latches, header) for header, latches in self.latches.items()
        }
        if any(next(iter(successors)) in blocks for blocks in self.blocks.values()):
            raise EnzymeError("Enzyme: a loop has two ways in")
        self._returning = self._leading_to(returns)

    def innermost_first(self) -> list[str]:
        return sorted(self.blocks, key=lambda header: len(self.blocks[header]))

    def nested_blocks(self, header: str) -> set[str]:
        inner = (self.blocks[header] & self.blocks.keys()) - {header}
        return {block for other in inner for block in self.blocks[other]}

    def exits(self, header: str) -> list[tuple[str, str]]:
        """The edges that leave a loop, except those on the way to an exception."""
        inside = self.blocks[header]
        return [
            (block, target)
            for block in sorted(inside)
            for target in self._successors[block]
            if target not in inside and target in self._returning
        ]

    def _leading_to(self, ends: Iterable[str], start: str | None = None) -> set[str]:
        """The blocks from which an end can be reached, looking no further back than `start`."""
        found, pending = {start} if start else set(), list(ends)
        while pending:
            if (block := pending.pop()) not in found:
                found.add(block)
                pending += self._predecessors[block]
        return found


def _latches(successors: Graph) -> Graph:
    """For each header, the blocks that jump back to it."""
    entry = next(iter(successors))
    latches: Graph = {}
    seen, path = {entry}, {entry: iter(successors[entry])}
    while path:
        block = next(reversed(path))
        target = next(path[block], None)
        if target is None:
            del path[block]
        elif target in path:
            latches.setdefault(target, []).append(block)
        elif target not in seen:
            seen.add(target)
            path[target] = iter(successors[target])
    return latches
