"""The search for the mode of the latents, by damped Newton steps."""

import enum
import math
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.modeling.latent.integrand import Expansion, Integrand, Setting
from probad.optim.result import all_finite
from probad.sparse.cholesky import Cholesky

_MOST_STEPS = 150
_STEPS_BETWEEN_CHECKS = 8  # of the pattern, since a missed entry slows the search
_ROUNDING_DECREMENT = 1e-4  # which suffices if rounding keeps Newton's steps from getting nearer
_STEADY = 0.02  # the most that the log of a pivot may change in the last step
_ROUGH = 1e-3  # a tolerance that only guides the outer search, and so is spared that test
_FIRST_DAMPING, _DAMPING_GROWTH, _MOST_DAMPINGS = 0.01, 6.0, 60
_CONTRACTION = 0.25
_SMALL_MOVE = 0.01  # of Λ, relative, over which a factor still serves for a prediction
_MOST_SADDLES = 3
_MOST_SHRINKS = 40
_SMALL_PIVOT = 1e-7  # squared, relative to the diagonal, below which cancellation may matter
_SINGULAR = 0.05  # an error in the log-determinant from which a pivot may be all rounding


class InnerFailure(enum.Enum):
    """Why the latents have no mode. The value is a clause for messages."""

    NOT_FINITE = "the log-density or one of its derivatives in them is not finite"
    STALLED = (
        "no step raises the log-density, though it still has a slope in them. Laplace's method "
        "needs a smooth mode, and not one at a kink or at an edge of the support"
    )
    NO_CURVATURE = (
        "the log-density has no strict maximum in them. Check that each has a distribution, "
        "and that the data determine any coefficients that REML integrates out"
    )
    STEP_LIMIT = "the log-density was still rising at the limit on steps"


class Mode(NamedTuple):
    """An expansion next to the mode, with the factor of its precision and the step that is left."""

    at: Expansion
    factor: Cholesky
    step: Array
    tolerance: float

    def cancellation_error(self) -> float:
        """Return about how much the rounding of the precision changes its log-determinant."""
        diagonal, factor = self.at.structure.pattern.diagonal, self.factor
        sizes = self.at.precision[diagonal]
        if (np.exp(2 * factor.log_pivots) > _SMALL_PIVOT * sizes).all():
            return 0.0
        return math.ulp(1.0) * float(sizes @ factor.selected_inverse[diagonal])


class Start(enum.Enum):
    """How near the mode a search begins, which decides what it may leave unchecked."""

    COLD = enum.auto()
    WARM = enum.auto()  # steps that shrink the gradient are taken without their values
    BESIDE = enum.auto()  # at a tiny step from a mode, whose pattern holds here too


def find_mode(
    integrand: Integrand, setting: Setting, v: Array, tolerance: float, start: Start = Start.COLD
) -> Mode | InnerFailure:
    """Search from v until the Newton decrement is below `tolerance`, and check the pattern.

    Unless the start is cold, the value at the result may not be finite.
    """
    here, is_warm = integrand.expand(setting, v), start is not Start.COLD
    if not _is_finite(here, with_value=not is_warm):
        return InnerFailure.NOT_FINITE
    previous, pivots, radius, saddles = math.inf, None, math.inf, 0
    for count in range(1, _MOST_STEPS):
        factor, is_damped = _damped_factor(here)
        if not factor.is_definite:
            return InnerFailure.NO_CURVATURE
        step = factor.solve(here.gradient)
        decrement = math.sqrt(max(float(here.gradient @ step), 0.0))
        is_near = decrement < tolerance or 0.5 * previous < decrement < _ROUNDING_DECREMENT
        # The decrement also vanishes on the way to infinity, but there the curvature does too.
        is_steady = (
            pivots is None
            or tolerance > _ROUGH
            or np.abs(factor.log_pivots - pivots).max() < _STEADY
        )
        is_due = (is_near and start is not Start.BESIDE) or count % _STEPS_BETWEEN_CHECKS == 0
        if is_due and integrand.widen(here):
            here, previous, pivots = integrand.expand(setting, here.v), math.inf, None
            continue
        if is_near and is_steady and not is_damped:
            mode = Mode(here, factor, step, tolerance)
            return mode if mode.cancellation_error() < _SINGULAR else InnerFailure.NO_CURVATURE
        previous, pivots = decrement, factor.log_pivots
        if is_near and is_damped:  # a saddle, such as a symmetric start
            if (saddles := saddles + 1) > _MOST_SADDLES:
                return InnerFailure.NO_CURVATURE
            noise = np.random.default_rng(saddles).standard_normal(step.size)
            trial = integrand.expand(setting, here.v + 0.1 * factor.inverse_factor_times(noise))
            here = trial if _is_finite(trial) else here
            continue
        whole = (
            integrand.expand(setting, here.v + step)
            if is_warm and not is_damped and radius == math.inf
            else None
        )
        if whole and _is_finite(whole, with_value=False):
            # The natural monotonicity test of Newton's method.
            rest = factor.inverse_factor_times(whole.gradient, transpose=True)
            if rest @ rest < (_CONTRACTION * decrement) ** 2:
                here = whole
                continue
        if not math.isfinite(here.value):
            return InnerFailure.NOT_FINITE
        better, radius = _line_search(integrand, here, step, radius, whole)
        if better is None:
            if not integrand.widen(here):
                return InnerFailure.STALLED
            better, radius = integrand.expand(setting, here.v), math.inf
        here = better
    return InnerFailure.NO_CURVATURE if previous < 1e-2 else InnerFailure.STEP_LIMIT


def extrapolated(integrand: Integrand, mode: Mode, setting: Setting) -> Array:
    """Predict the mode at another setting from the terms' quadratic model, with no pass over rows.

    That keeps u where the data determine it, and v where they do not.
    """
    old, new, v = mode.at, setting.to_latents, mode.at.v + mode.step
    before, factor = old.setting.to_latents, mode.factor
    if not integrand.standardization.arrays:
        return v
    moves = np.abs(new.factor.entries - before.factor.entries)
    if (moves > _SMALL_MOVE * np.abs(before.factor.entries)).any():
        precision = integrand.precision(old.structure, setting, old.terms_hessian)
        factor = Cholesky(old.structure.analysis, precision)
    if not factor.is_definite:
        return v
    change = new(v) - old.point[integrand.latent_entries]
    in_u = old.terms_gradient + old.structure.pattern.product(old.terms_hessian, change)
    standard = integrand.standardization.is_standard * v
    return v + factor.solve(new.factor.times(in_u, transpose=True) - standard)


def linearly_predicted(integrand: Integrand, mode: Mode, setting: Setting) -> Array:
    """Predict the mode at a tiny step in theta, to first order. It takes one product."""
    old, v, latents = mode.at, mode.at.v + mode.step, integrand.latent_entries
    product = old.second_product(integrand.joint_point(setting, v) - old.point)
    in_v = setting.to_latents.factor.times(old.terms_gradient + product[latents], transpose=True)
    return v + mode.factor.solve(in_v - integrand.standardization.is_standard * v)


def _is_finite(at: Expansion, with_value: bool = True) -> bool:
    return all_finite(0.0, at.gradient, at.precision) and (
        not with_value or math.isfinite(at.value)
    )


def _damped_factor(at: Expansion) -> tuple[Cholesky, bool]:
    """Factor the precision, with a larger diagonal in each block that is not positive definite."""
    pattern, analysis = at.structure.pattern, at.structure.analysis
    if (factor := Cholesky(analysis, at.precision)).is_definite:
        return factor, False
    sizes = np.abs(at.precision[pattern.diagonal])
    sizes, damping = np.where(sizes > 0, sizes, 1.0), np.zeros(pattern.size)
    for _ in range(_MOST_DAMPINGS):
        has_failed = np.isin(pattern.components, pattern.components[factor.failures])
        damping[has_failed] = np.maximum(_DAMPING_GROWTH * damping[has_failed], _FIRST_DAMPING)
        matrix = at.precision.copy()
        matrix[pattern.diagonal] += damping * sizes
        if (factor := Cholesky(analysis, matrix)).is_definite:
            break
    return factor, True


def _line_search(
    integrand: Integrand, here: Expansion, step: Array, radius: float, whole: Expansion | None
) -> tuple[Expansion | None, float]:
    """Take a step, cut to a radius in each independent block. Returns the next radius too.

    Cutting all blocks alike would let one wild step among thousands hold back the rest. `whole`
    is the expansion after the uncut step, if that is known.
    """
    lengths, noise = None, 1e-12 * abs(here.value) + 1e-9
    for _ in range(_MOST_SHRINKS):
        taken = step
        if radius < math.inf:
            lengths = _block_lengths(here, step) if lengths is None else lengths
            taken = step * (radius / np.maximum(lengths, radius))
        trial = whole or integrand.expand(here.setting, here.v + taken)
        whole, expected = None, here.gradient @ taken
        is_whole = lengths is None or lengths.max() <= radius
        gain = trial.value - here.value if _is_finite(trial) else -math.inf
        # Near the mode, the derivatives are accurate for longer than the value is.
        if gain > 1e-4 * expected or (is_whole and expected < 1e3 * noise and gain > -1e3 * noise):
            return trial, math.inf if is_whole else 4 * radius
        if expected < noise:
            break
        lengths = _block_lengths(here, step) if lengths is None else lengths
        radius = min(radius, float(lengths.max())) * (0.25 if gain > -100 * expected else 0.05)
    return None, radius


def _block_lengths(here: Expansion, step: Array) -> Array:
    blocks = here.structure.pattern.components
    return np.sqrt(np.bincount(blocks, step * step))[blocks]
