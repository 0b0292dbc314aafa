"""The row function of a regression: a log-density, with links applied to its predictors.

The bounds of the links are arguments, so the code depends only on the kinds of the links.
"""

import functools
import math
from typing import Any, NamedTuple

from probad.data.signature import Function
from probad.distributions import (
    bernoulli,
    bernoulli_logit,
    binom,
    binom_logit,
    poisson,
    poisson_log,
)
from probad.distributions._core.family import Family
from probad.modeling.links import Link
from probad.modeling.terms import FunctionSource
from probad.special import log1mexp, log_ndtr
from probad.special._core.elementwise import Inlined, jitable

# These families have a twin that takes the log or the logit of their last parameter. It is faster,
# and stays exact where a probability would round to 1.
_TWINS = {poisson: poisson_log, bernoulli: bernoulli_logit, binom: binom_logit}


@jitable
def _logit_of_probit(eta: float, lower: float, upper: float) -> float:
    return log_ndtr(eta) - log_ndtr(-eta)


@jitable
def _logit_of_cloglog(eta: float, lower: float, upper: float) -> float:
    hazard = math.exp(eta)
    return hazard + log1mexp(-hazard)


_TO_LOGIT = {"probit": _logit_of_probit, "cloglog": _logit_of_cloglog}


class LinkedArgument(NamedTuple):
    """An argument that is `inverse(predictor, lower, upper)`, and may be checked against both."""

    position: int
    inverse: Function
    is_checked: bool


def inverse_of(link: Link) -> Function | None:
    return None if link.name == "identity" else link.inverse_function


def with_twin(family: Family, link: Link) -> tuple[Family, Function | None]:
    """Return the family to compute with, and what it needs done to its last predictor, if any."""
    last = family._definition.parameters[-1]
    if family in _TWINS and (link.lower, link.upper) == (last.lower, last.upper):
        return _TWINS[family], _TO_LOGIT.get(link.name)
    return family, inverse_of(link)


class LinkedRow(NamedTuple):
    """A row function whose linked arguments are predictors. Their bounds follow its arguments."""

    inner: FunctionSource
    links: tuple[LinkedArgument, ...]

    @property
    def positional(self) -> Function:
        function = self.inner.positional
        for link in self.links:  # the last one is outermost, and takes the last two arguments
            function = _with_link(function, *link)
        return function


class LateEntry(NamedTuple):
    """A family's kernel, given that the value is at least a further argument after its ends."""

    kernel: FunctionSource
    right_censored: FunctionSource
    n_ends: int

    @property
    def positional(self) -> Function:
        return _after_entry(self.kernel.positional, self.right_censored.positional, self.n_ends)


@functools.lru_cache(maxsize=256)
def _with_link(row: Function, position: int, inverse: Function, is_checked: bool) -> Function:
    after = position + 1

    def linked(*args: Any) -> float:
        value = inverse(args[position], args[-2], args[-1])
        if is_checked and (value < args[-2] or value > args[-1]):
            return -math.inf
        return row(*(args[:position] + (value,) + args[after:-2]))  # noqa: RUF005

    return _rebuildable(linked, _with_link, row, position, inverse, is_checked)


@functools.lru_cache(maxsize=256)
def _after_entry(kernel: Function, right_censored: Function, n_ends: int) -> Function:
    first_parameter = 1 + n_ends

    def conditional(*args: Any) -> float:
        parameters = args[first_parameter:]
        beyond = right_censored(*((args[n_ends], math.inf) + parameters))  # noqa: RUF005
        return kernel(*(args[:n_ends] + parameters)) - beyond

    return _rebuildable(conditional, _after_entry, kernel, right_censored, n_ends)


def _rebuildable(function: Function, make: Function, *arguments: Any) -> Function:
    """Wrap a function for compiled code, with the call that gives it in another process."""
    inlined = Inlined(function)
    vars(inlined)["__probad_origin__"] = make, arguments
    return inlined
