"""Why a result should not be trusted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    """A reason for doubt: its kind, the entries that it concerns, and its cause and remedy."""

    code: str
    parameters: tuple[str, ...]
    message: str
