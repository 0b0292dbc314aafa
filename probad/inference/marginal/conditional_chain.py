"""Hamiltonian Monte Carlo on the latents given the data, for the marginal likelihood's gradient.

The coordinates are z, with v = mode + C·z, in which Laplace's Gaussian is standard. Its part of the
motion is an exact rotation, and only the rest of the force takes steps. A quarter turn would give
an independent draw from that Gaussian.
"""

import math
from typing import NamedTuple

import numpy as np

from probad._typing import Array
from probad.modeling.latent.expectation import GradientMeans, expected_gradient
from probad.modeling.latent.inner_search import Mode
from probad.modeling.latent.integrand import Integrand
from probad.modeling.latent.row_reads import gradient_alone

_TURN = math.pi / 2
_FEWEST_STEPS, _MOST_FIRST_STEPS, _MOST_STEPS = 2, 8, 64
# If the force is that of a cubic, steps of length h give the energy an error of variance 0.3 when
# its square times h⁴ is this.
_FORCE_AT_UNIT_STEP = 4.3
_MOST_REJECTION, _REJECTION_SLACK = 0.3, 1.0  # the rate, and the excess that lengthens trajectories
_MOST_WARMUP, _WARMUP_AFTER_FAILURE = 20, 4
_DIVERGENT = 1000.0  # a square of the momentum, beyond 100 for each latent


class _ChainState(NamedTuple):
    z: Array
    offset: Array  # of v from the mode
    point: Array  # of the joint density
    in_entries: Array  # the gradient of the terms that have latents
    in_v: Array  # that of F
    force: Array  # that of F + z·z / 2, in z


class ConditionalChain:
    """A seeded chain, which takes more steps in each trajectory if it rejects too many.

    Attributes:
        passes: The number of gradients so far.
        draws, moves: The number of transitions since the warm-up, and of those accepted.
    """

    _here: _ChainState
    _value: float  # of F there

    def __init__(self, integrand: Integrand, mode: Mode) -> None:
        self._integrand, self._mode, self._random = integrand, mode, np.random.default_rng(0)
        self.passes = self.draws = self.moves = 0
        self._excess = 0.0  # of rejections, since the steps were last changed
        self._at_mode = self._state(np.zeros(mode.step.size)).in_entries
        self._restart(self._random.standard_normal(mode.step.size))
        steps = _TURN * (self._here.force @ self._here.force / _FORCE_AT_UNIT_STEP) ** 0.25
        self._steps = max(math.ceil(np.fmin(steps, _MOST_FIRST_STEPS)), _FEWEST_STEPS)
        self._warm_up()

    def estimate(self, draws: int) -> tuple[Array, Array]:
        """Return the gradient in theta, and the mean of v less its mode, from some more draws.

        Each has terms of mean 0 added, with which it would be exact if F were quadratic.
        """
        at, factor = self._mode.at, self._mode.factor
        pattern, scaling = at.structure.pattern, at.setting.to_latents.factor
        hessian = pattern.matrix(at.terms_hessian)
        sums: list[Array | float] = [0.0] * 5
        for _ in range(draws):
            self._transition()
            z, offset, _, in_entries, in_v, force = self._here
            step = factor.inverse_factor_times(force - z)  # Σ·∇F
            in_factor = scaling.outer(in_entries[self._integrand.latent_entries], at.v + offset)
            # A change of Λ may also rotate C. This rotation keeps each draw's u where the data
            # determine it, and without it nested effects would have several times the noise.
            for first, second, share in ((step, offset, 0.5), (offset, step, -0.5)):
                bend = hessian @ scaling.times(first)
                in_factor += share * scaling.outer(bend, second)
            products = step.take(pattern.rows) * offset.take(pattern.columns)
            parts = in_entries, in_factor, in_v, products, offset + step
            sums = [total + part for total, part in zip(sums, parts, strict=True)]
        in_entries, in_factor, in_v, products, move = (np.divide(each, draws) for each in sums)
        covariance = factor.selected_inverse + 0.5 * (products + products[pattern.transposed])
        means = GradientMeans(in_entries, in_factor, in_v, covariance)
        return expected_gradient(self._integrand, self._mode, self._at_mode, means)[0], move

    def _warm_up(self) -> None:
        """Leave the Gaussian's draw, which is atypical enough for a test to reject every move."""
        needed, allowed = 1, 1 + 0.01 * self._here.z.size
        for _ in range(_MOST_WARMUP):
            trial, value, error = self._trajectory()
            if abs(error) < allowed:
                self._here, self._value = trial, value
                if not (needed := needed - 1):
                    return
                continue
            self._restart(0.5 * self._here.z)  # it may be far out, where F is steep or impossible
            self._lengthen()
            needed = _WARMUP_AFTER_FAILURE
        self._restart(np.zeros(self._here.z.size))

    def _transition(self) -> None:
        trial, value, error = self._trajectory()
        acceptance = math.exp(-max(error, 0.0))
        self.draws += 1
        if self._random.random() < acceptance:
            self._here, self._value, self.moves = trial, value, self.moves + 1
        self._excess = max(self._excess + 1 - acceptance - _MOST_REJECTION, 0.0)
        if self._excess > _REJECTION_SLACK:
            self._lengthen()

    def _lengthen(self) -> None:
        self._steps, self._excess = min(math.ceil(1.5 * self._steps), _MOST_STEPS), 0.0

    def _trajectory(self) -> tuple[_ChainState, float, float]:
        """Return the end of one from a new momentum, F there, and the rise in energy or inf."""
        state, length = self._here, _TURN / self._steps
        momentum = self._random.standard_normal(state.z.size)
        before, cos, sin = (
            0.5 * momentum @ momentum - self._value,
            math.cos(length),
            math.sin(length),
        )
        for _ in range(self._steps):
            momentum = momentum + 0.5 * length * state.force
            z, momentum = cos * state.z + sin * momentum, cos * momentum - sin * state.z
            state = self._state(z)
            momentum += 0.5 * length * state.force
            if not momentum @ momentum < _DIVERGENT + 100 * z.size:
                return state, math.nan, math.inf
        value = self._value_at(state)
        error = float(0.5 * momentum @ momentum - value - before)
        return state, value, math.inf if math.isnan(error) else error

    def _restart(self, z: Array) -> None:
        self._here = self._state(z)
        self._value = self._value_at(self._here)

    def _state(self, z: Array) -> _ChainState:
        integrand, at, factor = self._integrand, self._mode.at, self._mode.factor
        v = at.v + (offset := factor.inverse_factor_times(z))
        point = integrand.joint_point(at.setting, v)
        in_entries = np.zeros(point.size)
        for each in at.structure.terms:
            own = each.term.entries
            in_entries[own] += gradient_alone(each.row_sum, point.take(own))
        in_u = in_entries.take(integrand.latent_entries)
        in_v = at.setting.to_latents.factor.times(in_u, transpose=True)
        in_v -= integrand.standardization.is_standard * v
        force = factor.inverse_factor_times(in_v, transpose=True) + z
        self.passes += 1
        return _ChainState(z, offset, point, in_entries, in_v, force)

    def _value_at(self, state: _ChainState) -> float:
        at = self._mode.at
        standard = self._integrand.standardization.is_standard * (at.v + state.offset)
        terms = sum(each.term.value(state.point) for each in at.structure.terms)
        return terms - 0.5 * float(standard @ standard)
