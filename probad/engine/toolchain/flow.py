"""The control flow of one function, read from a text that has no switch and names every block."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping

NAME = r'%(?:[-\w.$]+|"[^"]*")'
FUNCTION = re.compile(r"^define .*?^}$", re.S | re.M)
_SYMBOL = r'@(?:"[^"]*"|[\w.$-]+)'
_NAMED = re.compile(rf"^define [^@\n]*({_SYMBOL})\(.*?^}}$", re.S | re.M)
_LABEL = re.compile(r'^([-\w.$]+|"[^"]*"):.*\n', re.M)
_INSTRUCTION = re.compile(r"^  \S.*", re.M)


def following(users: Mapping[str, Iterable[str]], values: Iterable[str]) -> set[str]:
    """These values, their users, and so on."""
    pending = list(values)
    found = set(pending)
    while pending:
        new = set(users.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def swept(text: str, mode: str) -> list[str]:
    """The functions that are given to a sweep in this mode."""
    names = set(re.findall(rf"@probad\.{mode}\.[\d.]+\(ptr [^@,]*({_SYMBOL})", text))
    return [each[0] for each in _NAMED.finditer(text) if each[1] in names]


def rewriting_swept(text: str, mode: str, rewrite: Callable[[str], str]) -> str:
    for function in swept(text, mode):
        text = text.replace(function, rewrite(function))
    return text


class Flow:
    """`blocks` holds the instructions by label, and may be edited but for the branches."""

    def __init__(self, function: str) -> None:
        self._head, *parts = _LABEL.split(function.removesuffix("}"))
        self.blocks: dict[str, list[str]] = {
            f"%{label}": _INSTRUCTION.findall(body)
            for label, body in zip(parts[::2], parts[1::2], strict=True)
        }
        self.successors: dict[str, list[str]] = {
            label: re.findall(rf"label ({NAME})", lines[-1]) for label, lines in self.blocks.items()
        }
        self.order = list(self._postorder())[::-1]
        self._rank = {label: rank for rank, label in enumerate(self.order)}
        self.predecessors: dict[str, list[str]] = {label: [] for label in self.blocks}
        for label in self.order:
            for successor in dict.fromkeys(self.successors[label]):
                self.predecessors[successor].append(label)

    def __str__(self) -> str:
        blocks = ("\n".join([f"{label[1:]}:", *lines]) for label, lines in self.blocks.items())
        return self._head + "\n".join(blocks) + "\n}"

    @functools.cached_property
    def dominators(self) -> dict[str, str]:
        """Each block's immediate dominator (Cooper, Harvey and Kennedy, 2001)."""
        found, is_settled = {self.order[0]: self.order[0]}, False

        def common(a: str, b: str) -> str:
            while a != b:
                a, b = (found[a], b) if self._rank[a] > self._rank[b] else (a, found[b])
            return a

        while not is_settled:
            before = dict(found)
            for label in self.order[1:]:
                known = [each for each in self.predecessors[label] if each in found]
                found[label] = functools.reduce(common, known)
            is_settled = found == before
        return found

    def between(self, first: str, last: list[str]) -> list[str]:
        """In order, `first` and the blocks that reach one of `last` without going through it."""
        found, pending = {first}, list(last)
        while pending:
            if (label := pending.pop()) not in found:
                found.add(label)
                pending += self.predecessors[label]
        return sorted(found, key=self._rank.__getitem__)

    def returning(self) -> set[str]:
        """The blocks that do not only lead to an exception. No other is ever reversed."""
        returns = [label for label in self.order if self.blocks[label][-1].startswith("  ret ")]
        return set(self.between(self.order[0], returns))

    @functools.cached_property
    def latches(self) -> dict[str, list[str]]:
        """For the header of each loop, the blocks that jump back to it."""
        return {
            label: back
            for label in self.order
            if (back := [p for p in self.predecessors[label] if self._rank[p] >= self._rank[label]])
        }

    def innermost_loops(self) -> Iterator[list[str]]:
        """The blocks of each, in order, from its only entrance."""
        for header, back in self.latches.items():
            body = self.between(header, back)
            if body[0] == header and not self.latches.keys() & body[1:]:
                yield body

    def _postorder(self) -> Iterator[str]:
        entry = next(iter(self.blocks))
        seen, stack = {entry}, [(entry, iter(self.successors[entry]))]
        while stack:
            following = next((each for each in stack[-1][1] if each not in seen), None)
            if following is None:
                yield stack.pop()[0]
            else:
                seen.add(following)
                stack.append((following, iter(self.successors[following])))
