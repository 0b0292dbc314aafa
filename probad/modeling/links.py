"""Link functions, which map a range onto the real line, and their inverses. All are increasing."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from probad.data.names import listing, suggestion
from probad.special import expit, logit, ndtr, ndtri
from probad.special._core import jitable

LinkFunction = Callable[[Any, float, float], Any]  # of a number or an array, and the range's ends


class _Formulas(NamedTuple):
    forward: LinkFunction
    inverse: LinkFunction
    derivative: LinkFunction  # of the inverse


@jitable
def _identity(x: Any, lower: float, upper: float) -> Any:
    return x


@jitable
def _exp_above(eta: Any, lower: float, upper: float) -> Any:
    return lower + np.exp(eta)


@jitable
def _exp_below(eta: Any, lower: float, upper: float) -> Any:
    return upper - np.exp(-eta)


@jitable
def _inverse_logit(eta: Any, lower: float, upper: float) -> Any:
    return lower + (upper - lower) * expit(eta)


@jitable
def _inverse_probit(eta: Any, lower: float, upper: float) -> Any:
    return lower + (upper - lower) * ndtr(eta)


@jitable
def _inverse_cloglog(eta: Any, lower: float, upper: float) -> Any:
    return lower - (upper - lower) * np.expm1(-np.exp(eta))


def _between(
    quantile: Callable[[Any], Any], inverse: LinkFunction, density: Callable[[Any], Any]
) -> _Formulas:
    """Return the formulas of a link that is a distribution's quantile function."""
    return _Formulas(
        lambda x, lower, upper: quantile((x - lower) / (upper - lower)),
        inverse,
        lambda eta, lower, upper: (upper - lower) * density(eta),
    )


# By the link's name, and by whether the range has a lower and an upper bound.
_FORMULAS = {
    ("identity", False, False): _Formulas(_identity, _identity, lambda eta, *_: np.ones_like(eta)),
    ("log", True, False): _Formulas(
        lambda x, lower, _: np.log(x - lower), _exp_above, lambda eta, *_: np.exp(eta)
    ),
    ("log", False, True): _Formulas(
        lambda x, _, upper: -np.log(upper - x), _exp_below, lambda eta, *_: np.exp(-eta)
    ),
    ("logit", True, True): _between(logit, _inverse_logit, lambda x: 0.25 / np.cosh(x / 2) ** 2),
    ("probit", True, True): _between(
        ndtri, _inverse_probit, lambda x: np.exp(-x * x / 2) / math.sqrt(math.tau)
    ),
    ("cloglog", True, True): _between(
        lambda p: np.log(-np.log1p(-p)), _inverse_cloglog, lambda x: np.exp(x - np.exp(x))
    ),
}
LINK_NAMES = tuple(dict.fromkeys(name for name, _, _ in _FORMULAS))


@dataclass(frozen=True)
class Link:
    """A link from the range (`lower`, `upper`) to the real line. Its methods take NumPy arrays.

    Make one with `for_range` or `named`. Compiled code calls `inverse_function`.
    """

    name: str
    lower: float
    upper: float

    @classmethod
    def for_range(cls, lower: float, upper: float) -> Self:
        """Return a range's default link: the identity, log from one bound, or logit between two."""
        count = math.isfinite(lower) + math.isfinite(upper)
        return cls(("identity", "log", "logit")[count], float(lower), float(upper))

    @classmethod
    def named(
        cls, name: Any, lower: float = -math.inf, upper: float = math.inf, label: str = "link"
    ) -> Self:
        """Return the link that a user's option `label` names, for a quantity with a given range.

        The link keeps those of the bounds that it can use. For a quantity with none, "log" is for
        positive numbers, and "logit", "probit" and "cloglog" are for probabilities.
        """
        if not (isinstance(name, str) and name in LINK_NAMES):
            known, hint = listing(map(repr, LINK_NAMES)), suggestion(name, LINK_NAMES)
            raise ValueError(f"{label} must be one of {known}, not {name!r}.{hint}")
        has_lower, has_upper = math.isfinite(lower), math.isfinite(upper)
        if name == "identity":
            lower, upper = -math.inf, math.inf
        elif name == "log":
            if has_lower or not has_upper:
                lower, upper = lower if has_lower else 0.0, math.inf
        elif has_lower != has_upper:
            raise ValueError(
                f"{label} is {name!r}, which needs a range with two bounds, and not "
                f"({lower:g}, {upper:g}). Use 'log' or 'identity'."
            )
        elif not has_lower:
            lower, upper = 0.0, 1.0
        return cls(name, float(lower), float(upper))

    @property
    def inverse_function(self) -> LinkFunction:
        """The inverse as `f(eta, lower, upper)`, which compiled code can call and differentiate.

        The bounds are arguments, so that other bounds need no compiling.
        """
        return self._formulas.inverse

    def __call__(self, value: Any) -> Any:
        """Return the link of a value: infinite at a bound, and NaN beyond one."""
        return self._apply(self._formulas.forward, value)

    def inverse(self, eta: Any) -> Any:
        """Return the value whose link is `eta`."""
        return self._apply(self._formulas.inverse, eta)

    def derivative(self, eta: Any) -> Any:
        """Return the derivative of `inverse`."""
        return self._apply(self._formulas.derivative, eta)

    @np.errstate(all="ignore")
    def wald_interval(self, value: Any, error: Any, z: float) -> tuple[Any, Any]:
        """Return the ends that lie z standard errors to each side, on the link's scale.

        `error` is on the scale of the value. A value at a bound has NaN for both ends, unless its
        error is lost in rounding: then they are the value itself.
        """
        eta = self(value)
        reach = z * error / self.derivative(eta)
        at_bound = np.where(np.isinf(eta) & (value + error == value), value, math.nan)
        lower, upper = (
            np.where(np.isfinite(eta), self.inverse(end), at_bound)
            for end in (eta - reach, eta + reach)
        )
        return lower, upper

    @property
    def _formulas(self) -> _Formulas:
        return _FORMULAS[self.name, math.isfinite(self.lower), math.isfinite(self.upper)]

    def _apply(self, function: LinkFunction, x: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(np.asarray(x, dtype=np.float64), self.lower, self.upper)
