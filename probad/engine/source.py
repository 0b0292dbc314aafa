"""Places in the user's source, and errors that point at them."""

import functools
import linecache
import os
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType

import numba
import numpy as np

from probad.errors import CompileError

PACKAGE = Path(__file__).parents[1]

_SITE = Path(np.__file__).parents[1]
_LIBRARIES = (PACKAGE, Path(numba.__file__).parent, _SITE / "numpy", _SITE / "scipy")


@functools.lru_cache(maxsize=1024)
def is_user_file(filename: str) -> bool:
    """Whether a file is outside probad, the numerical libraries and Python's own."""
    if filename.startswith(tuple(f"{folder}{os.sep}" for folder in _LIBRARIES)):
        return False
    in_standard_library = filename.startswith((sysconfig.get_path("stdlib") + os.sep, "<frozen "))
    return not in_standard_library or "-packages" in filename


@dataclass(frozen=True)
class Line:
    filename: str
    number: int

    @classmethod
    def of(cls, function: FunctionType, offset: int = 0) -> "Line":
        """The line at an offset from the start of a function."""
        return cls(function.__code__.co_filename, function.__code__.co_firstlineno + offset)

    def __str__(self) -> str:
        text = linecache.getline(self.filename, self.number).strip()
        return f'File "{self.filename}", line {self.number}' + (f"\n    {text}" if text else "")


class UnsupportedError(CompileError):
    """A construct that cannot be compiled. The line is added by whoever first knows it."""

    def __init__(self, construct: str, remedy: str, line: Line | None = None) -> None:
        super().__init__(construct, remedy, line)
        self.construct = construct
        self.remedy = remedy
        self.line = line

    def __str__(self) -> str:
        place = f"\n  {self.line}" if self.line else ""
        return f"probad cannot compile {self.construct}.{place}\n{self.remedy}"
