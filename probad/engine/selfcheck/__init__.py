"""The comparison of compiled derivatives with finite differences, and when to make it."""

from probad.engine.selfcheck.differences import LineFunction
from probad.engine.selfcheck.directions import WrongDerivativeError, check, is_enabled, pattern
from probad.engine.selfcheck.source_lines import has_branches

__all__ = ["LineFunction", "WrongDerivativeError", "check", "has_branches", "is_enabled", "pattern"]
