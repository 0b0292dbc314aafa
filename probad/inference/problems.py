"""Reasons to doubt a result, and their warnings."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from probad.errors import ProbadWarning


@dataclass(frozen=True)
class Problem:
    """A reason for doubt: its kind, the entries that it concerns, and its cause and remedy."""

    code: str
    parameters: tuple[str, ...]
    message: str


def warn_of(problems: Iterable[Problem]) -> None:
    """Issue a warning for each problem, at the line that called the caller."""
    for problem in problems:
        warnings.warn(problem.message, ProbadWarning, stacklevel=3)
