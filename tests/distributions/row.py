"""The description of one family for the tests that all families share."""

from collections.abc import Callable
from dataclasses import dataclass, field

import mpmath as mp
import scipy.stats


def decay(t):
    """Return exp(−t), or 0 for a huge t, where mpmath is slow and a float would underflow."""
    return mp.exp(-t) if t < 1e5 else mp.mpf(0)


def log_complement(log_tail):
    return mp.log(-mp.expm1(log_tail)) if log_tail > -1 else mp.log1p(-decay(-log_tail))


@dataclass(frozen=True, eq=False)
class Row:
    """A family's test settings, and its mpmath formulas of (z, *shapes) at loc = 0 and scale = 1.

    A tail is used only where it is the smaller, and either may be left out.
    """

    family: object
    settings: list  # all the parameters; the first is typical, and is the one that is fitted
    logpdf: Callable
    logcdf: Callable | None = None
    logsf: Callable | None = None
    points: list = field(default_factory=list)  # special (x, *parameters), checked in every entry
    in_scipy: Callable | None = None  # the frozen distribution, if SciPy has it in another form
    period: Callable | None = None  # the period on which a circular family has tails
    digits: int = 80  # with which the formulas are differenced, at points that are not special

    @property
    def name(self):
        return self.family.name

    @property
    def parameters(self):
        return self.family._definition.parameters

    @property
    def is_discrete(self):
        return self.family._definition.formulas.is_discrete

    def method(self, name):
        return getattr(self.family, name.replace("pdf", "pmf") if self.is_discrete else name)

    def frozen_in_scipy(self, *parameters):
        return (self.in_scipy or getattr(scipy.stats, self.name))(*parameters)

    def exact(self, name, x, *parameters):
        """The value of logpdf, logcdf or logsf."""
        shapes, scale = parameters, 1
        if not self.is_discrete:
            *shapes, loc, scale = parameters
            x = (x - loc) / scale
        if name == "logpdf":
            return self.logpdf(x, *shapes) - mp.log(scale)
        direct, other = (self.logcdf, self.logsf)[:: 1 if name == "logcdf" else -1]
        value = direct(x, *shapes) if direct else 0
        return value if value < -0.5 or not other else log_complement(other(x, *shapes))

    def units(self, x, *parameters):
        """The distance over which the functions change, for x and each parameter."""
        units = [
            min(value - p.lower, p.upper - value, abs(value) if p.lower == 0 else 1 + abs(value))
            or 1
            for value, p in zip(parameters, self.parameters, strict=True)
        ]
        if self.is_discrete:
            return [1, *units]
        *_, loc, scale = parameters
        lowest, highest = self.frozen_in_scipy(*parameters).support()
        distance = min(x - lowest, highest - x, max(scale, abs(x - loc))) or scale
        return [distance, *units[:-2], distance, scale]

    def variables(self):
        """Which of x and the parameters have derivatives."""
        return [not self.is_discrete, *(not p.is_integer for p in self.parameters)]


def label(value):
    """A readable test id."""
    return value.name if isinstance(value, Row) else str(value)
