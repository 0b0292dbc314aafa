"""The transfer of exceptions from machine code to Python."""

import ctypes
import pickle
import warnings
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, NamedTuple

from probad.engine.source import Line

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
        for function in functions:
            if self.place and function.__qualname__ == self.place[0]:
                error.add_note(f"Raised in compiled code:\n  {Line.of(function, self.place[1])}")
                break
        vars(error)[_MARK] = True
        return error

    def _replayed(self, replay: Callable[[], object]) -> BaseException:
        try:
            with warnings.catch_warnings(action="ignore"):
                replay()
        except self.kind as error:
            return error
        except Exception:  # Python raised earlier, at a point where compiled code gives inf or NaN
            pass
        return self.kind("raised in compiled code, which cannot format this message")


def is_from_compiled_code(error: BaseException) -> bool:
    """Tell whether a compiled function raised an exception, rather than the Python around it."""
    return _MARK in vars(error)
