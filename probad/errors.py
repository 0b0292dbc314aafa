"""Exceptions and warnings."""


class ProbadError(Exception):
    """Base of every error that probad raises on its own account."""


class CompileError(ProbadError):
    """A function cannot be compiled, or its derivatives cannot be trusted."""


class DataError(ProbadError, ValueError):
    """The data cannot be used as given."""


class ProbadWarning(UserWarning):
    """A result was returned, but with a reason to doubt it."""
