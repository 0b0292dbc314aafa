"""The paths that a kernel has taken through its code, which say when to check it again.

A path is a set of flags, held as the bits of an integer. The toolchain gives one to each outcome
of a comparison or a branch, and one to each exact tie (`toolchain/path_flags.py`).
"""

from collections.abc import Callable, Iterator

from llvmlite import ir

from probad.engine import symbols
from probad.engine.symbols import VOID, WORDS
from probad.engine.toolchain.path_flags import DISCARD, PATH_WORDS, RECORD

PATH_BYTES = 8 * PATH_WORDS
_ALL = (1 << 8 * PATH_BYTES) - 1
_RETRIES = 3  # of checks that neither confirmed a derivative nor contradicted it


def record(builder: ir.IRBuilder, words: ir.Value, *, is_shared: bool) -> None:
    """Emit the storing of the entry point's path so far. Threads add to words that they share."""
    symbols.call(builder, RECORD, VOID, [builder.bitcast(words, WORDS), ir.IntType(1)(is_shared)])


def discard(builder: ir.IRBuilder, value: ir.Value) -> None:
    """Keep the comparisons that a value depends on, but not the computing of the value."""
    symbols.call(builder, DISCARD, VOID, [value], "nounwind", "memory(inaccessiblemem: readwrite)")


def as_path(words: bytes) -> int:
    return int.from_bytes(words, "little")


def rows_with(flags: int, path_of: Callable[[range], int], rows: range) -> Iterator[int]:
    """Yield the first row to set each of some flags. `path_of` gives the flags that any row sets.

    Blocks double in length until one has a flag, so all the search takes about three passes.
    """
    length = 1
    while flags and rows:
        block = rows[:length]
        if not path_of(block) & flags:
            rows, length = rows[length:], 2 * length
            continue
        while len(block) > 1:
            half = len(block) // 2
            block = block[:half] if path_of(block[:half]) & flags else block[half:]
        yield block.start
        rows, length, flags = range(block.stop, rows.stop), 1, flags & ~path_of(block)


class CheckedPaths:
    """The flags that were set on some path that has been checked, and those set on all of them.

    A path is new if it has a flag that none had, or lacks one that all had. So the number of checks
    is at most twice the number of flags, however many paths there are.
    """

    def __init__(self) -> None:
        self.on_some, self.on_all = 0, _ALL
        self._retries = _RETRIES

    def new_flags(self, path: int) -> int:
        """Return the flags by which a path is new, which are none if it needs no check."""
        return path & ~self.on_some | self.on_all & ~path

    def add(self, path: int, is_settled: bool = True) -> None:
        """Note a check. If it settled nothing, the path may be left for another call."""
        if not is_settled and self._retries > 0:
            self._retries -= 1
        else:
            self.on_some, self.on_all = self.on_some | path, self.on_all & path
