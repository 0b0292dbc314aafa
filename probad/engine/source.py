"""Locations in the user's source code, and the error that reports one."""

import contextlib
import functools
import linecache
import os
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np

from probad.errors import CompileError

PACKAGE = Path(__file__).parents[1]

_SITE = Path(np.__file__).parents[1]
_LIBRARIES = (PACKAGE, Path(numba.__file__).parent, _SITE / "numpy", _SITE / "scipy")


@functools.lru_cache(maxsize=1024)
def is_user_file(filename: str) -> bool:
    """Return whether a file is outside probad, the numerical libraries and the standard library."""
    if filename.startswith(tuple(f"{folder}{os.sep}" for folder in _LIBRARIES)):
        return False
    in_standard_library = filename.startswith((sysconfig.get_path("stdlib") + os.sep, "<frozen "))
    return not in_standard_library or "-packages" in filename


def define(source: str, **names: Any) -> FunctionType:
    """Make a library function from the source of one `def` or `lambda`, with these globals."""
    filename, scope = str(PACKAGE / "generated"), {"__name__": "probad.generated", **names}
    if source.startswith("lambda"):
        return eval(compile(source, filename, "eval"), scope)
    defined: dict[str, FunctionType] = {}
    exec(compile(source, filename, "exec"), scope, defined)
    return defined.popitem()[1]


@dataclass(frozen=True)
class Line:
    """A line of a source file."""

    filename: str
    number: int

    @classmethod
    def of(cls, function: FunctionType, offset: int = 0) -> "Line":
        """Return the line at an offset from the start of a function."""
        return cls(function.__code__.co_filename, function.__code__.co_firstlineno + offset)

    @classmethod
    def at(cls, location: Any) -> "Line":
        """Return the line of a location in Numba's IR."""
        return cls(location.filename, location.line)

    def __str__(self) -> str:
        text = linecache.getline(self.filename, self.number).strip()
        return f'File "{self.filename}", line {self.number}' + (f"\n    {text}" if text else "")


class UnsupportedError(CompileError):
    """A construct that cannot be compiled, with its line and what to write instead."""

    def __init__(self, construct: str, remedy: str, line: Line | None = None) -> None:
        super().__init__(construct, remedy, line)
        self.construct = construct
        self.remedy = remedy
        self.line = line

    def __str__(self) -> str:
        place = f"\n  {self.line}" if self.line else ""
        return f"probad cannot compile {self.construct}.{place}\n{self.remedy}"


@contextlib.contextmanager
def located_at(line: Line | None) -> Iterator[None]:
    """Give a line to any `UnsupportedError` that is raised without one."""
    try:
        yield
    except UnsupportedError as error:
        error.line = error.line or line
        raise
