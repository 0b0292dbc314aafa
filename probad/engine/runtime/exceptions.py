"""The transfer of exceptions from machine code to Python."""

import ctypes
import pickle
import traceback
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from probad.engine.source import Line, is_user_file

_OUT_OF_MEMORY = 1
_OUT_OF_MEMORY_MESSAGE = (
    "the temporary arrays and the derivative's tape of one call do not fit in memory"
)
_MARK = "_raised_in_compiled_code"


class Raised(NamedTuple):
    """What is known of a `raise` statement at compile time. Compiled code holds it as a pickle."""

    kind: type[BaseException]
    args: tuple[Any, ...] | None  # None if they are computed at run time
    # The function's name and the offset from its first line, so that code which has only
    # moved can stay in the cache.
    place: tuple[str, int] | None

    @classmethod
    def from_status(cls, status: int) -> "Raised":
        """Decode a kernel's status, which is the address of a pickle unless memory ran out."""
        if status == _OUT_OF_MEMORY:
            return cls(MemoryError, (_OUT_OF_MEMORY_MESSAGE,), None)
        size = int.from_bytes(ctypes.string_at(status, 8), "little")
        return pickle.loads(ctypes.string_at(status + 8, size))

    def exception(
        self, functions: Iterable[FunctionType], replay: Callable[[], object]
    ) -> BaseException:
        """Build the exception. `replay` repeats the call in Python, for a computed message."""
        error = self._replayed(replay) if self.args is None else self.kind(*self.args)
        name, offset = self.place or (None, 0)
        lines = [Line.of(each, offset) for each in functions if each.__qualname__ == name]
        return _annotated(error, lines)

    def _replayed(self, replay: Callable[[], object]) -> BaseException:
        try:
            with np.errstate(all="ignore"):
                replay()
        except self.kind as error:
            return error
        except Exception:  # Python raised earlier, at a point where compiled code gives inf or NaN
            pass
        return self.kind("raised in compiled code, which cannot format this message")


class RaisedInLibrary(Raised):
    """An exception from library code, whose caller is found by replaying the call in Python."""

    def exception(self, _: Iterable[FunctionType], replay: Callable[[], object]) -> BaseException:
        replayed = self._replayed(replay)
        frames = reversed(traceback.extract_tb(replayed.__traceback__))
        lines = [Line(f.filename, f.lineno or 0) for f in frames if is_user_file(f.filename)]
        return _annotated(replayed if self.args is None else self.kind(*self.args), lines)


def _annotated(error: BaseException, lines: list[Line]) -> BaseException:
    if lines:
        error.add_note(f"Raised in compiled code:\n  {lines[0]}")
    vars(error)[_MARK] = True
    return error


def is_from_compiled_code(error: BaseException) -> bool:
    """Tell whether a compiled function raised an exception, rather than the Python around it."""
    return _MARK in vars(error)
