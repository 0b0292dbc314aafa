"""The marginal likelihood by Laplace's method, with its exact gradient."""

import collections
import contextlib
import math
import statistics
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from probad._typing import Array, Mask
from probad.backends.cpu.rows import CpuRowSum
from probad.data.names import listing
from probad.engine.selfcheck import WrongDerivativeError
from probad.errors import DataError, ProbadError
from probad.modeling.density import Density
from probad.modeling.latent.declaration import not_on_cpu
from probad.modeling.latent.inner_search import (
    InnerFailure,
    Mode,
    Start,
    extrapolated,
    find_mode,
    linearly_predicted,
)
from probad.modeling.latent.integrand import Integrand, Setting
from probad.modeling.objective import Objective
from probad.modeling.terms import TermRole
from probad.optim.differences import DifferencedHessian
from probad.sparse.pattern import TooDenseError

# The Newton decrement at which the search for the mode ends.
_TOLERANCE = 1e-9
_FAR_BELOW = 50.0  # the highest value so far; the mode at such a point is a poor start for the next
_FEW_ROWS = 2000
_MOST_FAILURES = 1000
# These failures take hundreds of passes each, and a diagnosis would ask for thousands of them.
_MOST_STALLS, _STALLED_SHARE = 50, 0.1
_REMEDIES = {
    InnerFailure.STALLED: "For a kink, use a smooth density or probad.sample. Otherwise look for a "
    "latent that can raise the density without limit, as the scale of a group of equal values can.",
    InnerFailure.STEP_LIMIT: "Check that the function returns the log-density and not its "
    "negative, and that each latent has a distribution.",
}
_TOO_DENSE = (
    "Each latent should meet few others. In a time series, make the states latent and not the "
    "innovations, on all of which every later row depends. A term in the sum or the mean of the "
    "latents links them all too."
)


class Marginal(Objective):
    """The log of a density's integral over the arrays `names`, as a function of the rest.

    Each search for the mode starts from the last one. Where it fails, the value is NaN.

    Attributes:
        failures: The last few points at which that happened, each with the reason.
        nodes: The number of nodes for each latent, which is 1 in Laplace's method.
    """

    has_costly_hessian = True
    declared_noise = 1e-9
    nodes = 1

    def __init__(self, density: Density, names: Collection[str]) -> None:
        self.density, self.names = density, tuple(names)
        if not all(isinstance(term.row_sum, CpuRowSum) for term in density.terms):
            raise not_on_cpu(names)
        _require_no_kink(density, names)
        try:
            self.integrand = integrand = Integrand(density, names)
        except TooDenseError as error:
            raise self._too_dense(error) from None
        super().__init__(density.name, integrand.layout)
        self.has_given_start = density.has_given_start
        # A slice takes hundreds of inner searches, so it needs a reason.
        self.has_many_peaks = bool(density.has_many_peaks)
        self.other_starts = [each[integrand.outer_entries] for each in density.other_starts]
        self.n_rows = density.n_rows + integrand.latent_entries.size
        self.is_small = self.n_rows < _FEW_ROWS
        # A family's kink is not one of the marginal likelihood, so its scores are no remedy.
        self.family_parameters = [replace(p, has_kink=False) for p in density.family_parameters]
        self.failures = collections.deque[tuple[Array, InnerFailure]](maxlen=_MOST_FAILURES)
        self._last: Mode | None = None
        self._last_gradient: tuple[Mode, float, Array] | None = None
        self._highest, self._searches, self._stalls = -math.inf, 0, 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle what it is made from, since the rest holds compiled code."""
        return type(self), (self.density, self.names)

    @np.errstate(all="ignore")
    def mode(
        self, theta: Array, tolerance: float = _TOLERANCE, *, is_beside_last: bool = False
    ) -> Mode | InnerFailure:
        """Return the mode of the latents.

        If theta `is_beside_last`, as in a difference, no value is computed and no start is kept.
        """
        last = self._last
        if last and last.tolerance <= tolerance and np.array_equal(last.at.setting.theta, theta):
            return last
        found: Mode | InnerFailure = InnerFailure.NOT_FINITE
        if (setting := self.integrand.setting(theta)) and math.isfinite(setting.constant):
            if last and is_beside_last:
                near = linearly_predicted(self.integrand, last, setting)
                if isinstance(found := self._search(setting, near, tolerance, Start.BESIDE), Mode):
                    return found
            elif last:
                near = extrapolated(self.integrand, last, setting)
                found = self._search(setting, near, tolerance, Start.WARM)
                if isinstance(found, Mode) and not math.isfinite(found.at.value):
                    found = self._search(setting, near, tolerance)
            if isinstance(found, InnerFailure):
                found = self._search(setting, self.integrand.start(setting), tolerance)
        self._searches += 1
        if isinstance(found, InnerFailure):
            self._record(theta, found)
        elif (value := laplace_value(self.integrand, found)) > self._highest - _FAR_BELOW:
            self._last, self._highest = found, max(value, self._highest)
        return found

    @np.errstate(all="ignore")
    def value(self, x: Array) -> float:
        mode = self.mode(x)
        return self._value_at(mode) if isinstance(mode, Mode) else _rejection(mode)

    @np.errstate(all="ignore")
    def gradient(self, x: Array, accuracy: float = 0.0) -> tuple[float, Array]:
        """`accuracy` is an error in the gradient that would not matter, in standard errors."""
        mode = self.mode(x, max(accuracy, _TOLERANCE))
        if isinstance(mode, InnerFailure):
            return _rejection(mode), np.full(x.size, math.nan)
        if (known := self._last_gradient) is None or known[0] is not mode:
            self._last_gradient = known = mode, *self._gradient_at(mode)
        return known[1], known[2].copy()

    @np.errstate(all="ignore")
    def gradient_beside_last(self, x: Array, accuracy: float) -> Array:
        """Return the gradient alone, at a tiny step from the last point that had a value."""
        mode = self.mode(x, accuracy, is_beside_last=True)
        return self._gradient_alone(mode) if isinstance(mode, Mode) else np.full(x.size, math.nan)

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        return DifferencedHessian(self.gradient, self.gradient_beside_last, self.lower, self.upper)(
            x
        )

    def cancellation_error(self, x: Array) -> float:
        return mode.cancellation_error() if isinstance(mode := self.mode(x), Mode) else 0.0

    @contextlib.contextmanager
    def detour(self) -> Iterator[None]:
        """Afterwards, go on from the present mode and not from those found meanwhile."""
        last = self._last
        try:
            yield
        finally:
            self._last = last

    def loglik(self, theta: Array) -> float:
        """Return the value without the prior."""
        priors, numbers = self.density.terms_with(TermRole.PRIOR), self.integrand.numbers
        if any(numbers[term.entries].max(initial=-1) >= 0 for term in priors):
            others = [term for term in self.density.terms if term not in priors]
            return self._of(replace(self.density, given_terms=others)).value(theta)
        point = self._start_point(theta)
        return self.value(theta) - sum(term.value(point) for term in priors)

    def nonfinite_rows(self, x: Array) -> tuple[int, int]:
        return self.integrand.density.nonfinite_rows(self._start_point(x))

    @np.errstate(all="ignore")
    def why_not_finite(self, x: Array) -> str:
        joint, point, names = self.integrand.density, self._start_point(x), listing(self.names)
        if self.integrand.setting(x) is None:
            return (
                f"a standard deviation of {names} is negative, or its correlations are impossible"
            )
        if not math.isfinite(joint.value(point)):
            return f"{joint.why_not_finite(point)}, with {names} at the start"
        if isinstance(failure := self.mode(x), InnerFailure):
            return f"no mode of the latent {names} was found, since {failure.value}"
        return f"a third derivative of the log-density is not finite at the mode of {names}"

    def require_unchanged(self) -> None:
        self.density.require_unchanged()

    def self_check(self, x: Array, held: Mask | None = None) -> WrongDerivativeError | None:
        """Check two derivatives of each term at the mode."""
        if not isinstance(mode := self.mode(x), Mode):
            return None
        outer, is_held = self.integrand.outer_entries, np.zeros(mode.at.point.size, bool)
        is_held[outer] = False if held is None else held
        for each in mode.at.structure.terms:  # the check is of the last derivative that was taken
            own = mode.at.point[each.term.entries]
            each.row_sum.second_product(own, own)
        if error := self.integrand.density.self_check(mode.at.point, is_held):
            in_latents = error.entries[self.integrand.latent_entries].any()
            error.entries = error.entries[outer] | in_latents
        return error

    def _of(self, density: Density) -> "Marginal":
        """Return the same approximation for another density."""
        return Marginal(density, self.names)

    def _value_at(self, mode: Mode) -> float:
        return laplace_value(self.integrand, mode)

    def _gradient_at(self, mode: Mode) -> tuple[float, Array]:
        gradient, of_trace = laplace_gradient(self.integrand, mode)
        return laplace_value(self.integrand, mode) + float(of_trace @ mode.step), gradient

    def _gradient_alone(self, mode: Mode) -> Array:
        return laplace_gradient(self.integrand, mode)[0]

    def _search(
        self, setting: Setting, v: Array, tolerance: float, start: Start = Start.COLD
    ) -> Mode | InnerFailure:
        try:
            return find_mode(self.integrand, setting, v, tolerance, start)
        except TooDenseError as error:
            raise self._too_dense(error) from None

    def _record(self, theta: Array, failure: InnerFailure) -> None:
        """Keep a failure for later explanation, or raise if too many searches have stalled."""
        if failure is not InnerFailure.NOT_FINITE:
            self.failures.append((theta.copy(), failure))
        if failure in _REMEDIES:
            self._stalls += 1
            if self._stalls > max(_MOST_STALLS, _STALLED_SHARE * self._searches):
                count, self._searches, self._stalls = self._stalls, 0, 0
                failure = statistics.mode(why for _, why in self.failures if why in _REMEDIES)
                theta = next(point for point, why in self.failures if why is failure)
                raise DataError(
                    f"No mode of the latent {listing(self.names)} was found at {count} points, "
                    f"such as {self.layout.describe(theta)}, since {failure.value}. "
                    + _REMEDIES[failure]
                )

    def _start_point(self, theta: Array) -> Array:
        """Return the joint density's point with the latents at their start."""
        if setting := self.integrand.setting(theta):
            return self.integrand.joint_point(setting, self.integrand.start(setting))
        point = self.integrand.density.layout.start.copy()
        point[self.integrand.outer_entries] = theta
        return point

    def _too_dense(self, error: TooDenseError) -> ProbadError:
        return ProbadError(
            f"The latents {listing(self.names)} cannot be integrated out: {error}. {_TOO_DENSE}"
        )


def _require_no_kink(density: Density, names: Collection[str]) -> None:
    for name in (each.name for each in density.family_parameters if each.has_kink):
        specification = density.regression.state.specification if density.regression else None
        own = specification.generated(name) if specification and name in specification.terms else []
        if kinked := [each for each in names if each in (name, *own)]:
            raise ProbadError(
                f"{listing(kinked)} cannot be integrated out, since the density of {density.name} "
                f"has a kink in {name} and Laplace's method needs a smooth mode. Use a smooth "
                "family, such as t, or probad.sample."
            )


def laplace_value(integrand: Integrand, mode: Mode) -> float:
    """Return the log of the integral of the Gaussian that matches the integrand at its mode."""
    others = mode.step.size - integrand.standardization.is_standard.sum()
    peak = mode.at.value + 0.5 * mode.at.gradient @ mode.step
    return float(peak - mode.factor.log_pivots.sum() + 0.5 * math.log(math.tau) * others)


def laplace_gradient(integrand: Integrand, mode: Mode) -> tuple[Array, Array]:
    """Return the gradient of `laplace_value` in theta, and that of its log-determinant in v."""
    # With F's own gradient as the linear part, its change over the step that is left counts too.
    at, factor = mode.at, mode.factor
    return integrand.outer_gradient(at, factor, factor.selected_inverse, at.gradient)


def _rejection(failure: InnerFailure) -> float:
    return -math.inf if failure is InnerFailure.NOT_FINITE else math.nan
