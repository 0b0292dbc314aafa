"""The description of one family for the tests that all families share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import mpmath as mp
import scipy.stats

from tests.marks import slow_except


def decay(t):
    """Return exp(−t), or 0 for a huge t, where mpmath is slow and a float would underflow."""
    return mp.exp(-t) if t < 1e5 else mp.mpf(0)


def log_complement(log_tail):
    return mp.log(-mp.expm1(log_tail)) if log_tail > -1 else mp.log1p(-decay(-log_tail))


def scaling(*names):
    """Return the `rescale` of a family in which the named parameters are in the data's units."""
    return lambda name, value, unit: value * unit if name in names else value


@dataclass(frozen=True, eq=False)
class Row:
    """A family's test settings, and its mpmath formulas of (z, *shapes) at loc = 0 and scale = 1.

    If the family does not end with those two, the formulas take x and all the parameters.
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
    rescale: Callable | None = None  # (name, value, unit): a parameter's value in other units
    derivatives_underflow: bool = False  # to 0, where a log-probability itself does
    is_vectorised: bool = True
    is_costly: bool = False  # so that only the main checks are in the default run

    @property
    def name(self):
        return self.family.name

    @property
    def parameters(self):
        return self.family._definition.parameters

    @property
    def is_discrete(self):
        return self.family._definition.formulas.is_discrete

    @property
    def has_loc_scale(self):
        return [p.name for p in self.parameters[-2:]] == ["loc", "scale"]

    @property
    def has_units(self):
        return self.has_loc_scale or self.rescale is not None

    def in_units(self, params, unit):
        rescale = self.rescale or scaling("loc", "scale")
        return {name: rescale(name, value, unit) for name, value in params.items()}

    @functools.cache  # noqa: B019
    def loc_scale(self, *parameters):
        """The last two parameters, or else a centre and a width that stand in for them."""
        if self.has_loc_scale:
            return parameters[-2:]
        theirs = self.frozen_in_scipy(*parameters)
        low, middle, high = theirs.ppf([0.25, 0.5, 0.75])
        return middle if theirs.support()[0] < 0 else 0, high - low

    def method(self, name):
        return getattr(self.family, name.replace("pdf", "pmf") if self.is_discrete else name)

    def frozen_in_scipy(self, *parameters):
        return (self.in_scipy or getattr(scipy.stats, self.name))(*parameters)

    def exact(self, name, x, *parameters):
        """The value of logpdf, logcdf or logsf."""
        shapes, scale = parameters, 1
        if self.has_loc_scale:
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
        loc, scale = self.loc_scale(*parameters)
        lowest, highest = self.frozen_in_scipy(*parameters).support()
        distance = min(x - lowest, highest - x, max(scale, abs(x - loc))) or scale
        if self.has_loc_scale:
            return [distance, *units[:-2], distance, scale]
        names = (p.name for p in self.parameters)
        return [
            distance,
            *(distance if n == "loc" else u for n, u in zip(names, units, strict=True)),
        ]

    def variables(self):
        """Which of x and the parameters have derivatives."""
        return [not self.is_discrete, *(not p.is_integer for p in self.parameters)]


# These share nearly all their code with another family.
_VARIANTS = {
    "binom_logit",
    "poisson_log",
    "bernoulli_logit",
    "chi2",
    "invgamma",
    "halfcauchy",
    "halfnorm",
    "rayleigh",
    "gumbel_l",
    "geom",
}


def slow_if_costly(rows):
    """Return the parameters of a secondary check."""
    rows = list(rows)
    quick = (row.name for row in rows if not (row.is_costly or row.name in _VARIANTS))
    return slow_except(rows, *quick, key=label)


def label(value):
    """A readable test id."""
    return value.name if isinstance(value, Row) else str(value)
