"""Exceptions and warnings."""


class ProbadError(Exception):
    """The base class of probad's own errors."""


class CompileError(ProbadError):
    """A function cannot be compiled, or its derivatives cannot be trusted."""


class DataError(ProbadError, ValueError):
    """The data cannot be used as given."""

    # An error about particular rows has its parts as fields, so that those of several partitions
    # can be merged. The message is the problem, a clause on the rows, and the detail.
    problem: str = ""
    detail: str = ""
    first_row: int = 0  # counted within its partition
    row_count: int = 0  # 0 unless the error is about rows
    rank: tuple[int, ...] = (0,)  # of two errors that one check can find, the lower is reported


class ProbadWarning(UserWarning):
    """A result was returned, but with a reason to doubt it."""
