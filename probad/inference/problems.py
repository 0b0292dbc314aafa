"""The record of a reason to doubt a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """A reason for doubt: its kind, the entries that it concerns, and its cause and remedy."""

    code: str
    parameters: tuple[str, ...]
    message: str
