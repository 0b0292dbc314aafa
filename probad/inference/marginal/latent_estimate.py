"""The latents at a maximum of the marginal likelihood: their mode and their uncertainty."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from probad._typing import Array, Indices
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.latent.inner_search import Mode, linearly_predicted
from probad.sparse.block_diagonal import BlockDiagonal
from probad.sparse.cholesky import Cholesky
from probad.sparse.pattern import Pattern

_STEP = 1e-5  # in standard errors


@dataclass(frozen=True, eq=False)
class LatentEstimate:
    """A Gaussian for all of the joint density's theta. It holds neither code nor data.

    Its covariance is `sensitivity @ sensitivity.T`, from the uncertainty of the other parameters,
    plus the conditional covariance Λ·Σ·Λᵀ in the latents.

    Attributes:
        point: The estimates, with the latents at their mode.
        sensitivity: The derivative of `point` along each column of the optimum's `cov_factor`.
        entries: The position of each latent in `point`. Under REML coefficients are among them.
        scaling, factor, pattern: Λ, the Cholesky factor of Σ⁻¹, and its pattern.
    """

    point: Array
    sensitivity: Array
    entries: Indices
    scaling: BlockDiagonal
    factor: Cholesky
    pattern: Pattern

    @classmethod
    def of(cls, objective: MarginalObjective, x: Array, cov_factor: Array) -> Self | None:
        """Return the estimate at x, or None if the latents have no mode there."""
        marginal = objective.marginal
        integrand = marginal.integrand

        if not isinstance(mode := marginal.mode(objective.theta(x)), Mode):
            return None
        point = integrand.joint_point(mode.at.setting, mode.at.v + mode.step)
        sensitivity = np.full((point.size, cov_factor.shape[1]), math.nan)
        for k, column in enumerate(cov_factor.T):
            ahead = x + _STEP * column
            is_inside = ((objective.lower <= ahead) & (ahead <= objective.upper)).all()
            step = _STEP if is_inside else -_STEP
            if setting := integrand.setting(objective.theta(x + step * column)):
                moved = integrand.joint_point(setting, linearly_predicted(integrand, mode, setting))
                sensitivity[:, k] = (moved - point) / step
        if cov_factor.size:
            sensitivity[integrand.outer_entries] = objective.tangents(x, cov_factor)
        scaling = mode.at.setting.to_latents.factor
        for basis in integrand.bases:
            scaling = basis.within(scaling, integrand.numbers)
            for each in (point, sensitivity):
                each[basis.entries] = basis.matrix @ each[basis.entries]
        parts = scaling, mode.factor, mode.at.structure.pattern
        return cls(point, sensitivity, integrand.latent_entries, *parts)

    def conditional_covariance(self) -> Array:
        """Return the entries of the latents' conditional covariance that are in `pattern`."""
        return self.scaling.congruence(self.pattern, self.factor.selected_inverse)

    def conditional_root(self, gradient: Array) -> Array:
        """Return a vector whose square is the conditional variance of `gradient @ point`."""
        in_v = self.scaling.times(gradient[self.entries], transpose=True)
        return self.factor.inverse_factor_times(in_v, transpose=True)
