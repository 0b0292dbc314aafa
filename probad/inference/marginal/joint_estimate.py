"""The estimates together with any latents, as the delta method needs them."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from probad._typing import Array, Indices, Mask
from probad.inference.intervals.ridges import ridge_points
from probad.inference.io.records import ModelInfo
from probad.inference.marginal.conditional_variance import conditional_variances
from probad.inference.marginal.latent_estimate import LatentEstimate
from probad.inference.optimum import Optimum, PointEstimate
from probad.modeling.density import Density
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.latent.inner_search import Mode
from probad.modeling.layout import Layout
from probad.modeling.regression.specification import coefficients_of
from probad.optim.status import Status


@dataclass(frozen=True, eq=False)
class JointEstimate:
    """A point in a layout that has the latents, and its covariance as a sum of up to three parts.

    Attributes:
        estimate: The fit that it comes from.
        cov_factor: A dense factor of the part that the parameters' uncertainty gives.
        on_ridge: The entries that are not identified, though a function of them may be.
        numbers: Each entry's number among those of `latents`, whose conditional covariance is the
            second part, or -1.
        new_factor: A sparse factor of the third part, which the effects of unseen levels have.
        sources: Each entry's position in the model's theta, or -1. None if that is its own.
    """

    estimate: PointEstimate
    layout: Layout
    theta: Array
    cov_factor: Array
    is_trusted: Mask
    on_ridge: Mask
    numbers: Indices
    latents: LatentEstimate | None = None
    new_factor: Any = None
    sources: Indices | None = None

    @classmethod
    def of(cls, estimate: PointEstimate, model: ModelInfo) -> Self:
        """Put the latents at their modes, or at NaN if they have none. A loaded fit lacks them."""
        layout, factor = model.layout, estimate.theta_cov_factor
        on_ridge = estimate.entries_with(Status.NOT_IDENTIFIED) & (factor.size > 0)
        numbers, parts = np.full(layout.start.size, -1), (estimate.is_trusted, on_ridge)
        if not (
            isinstance(model, Density)
            and isinstance(estimate, Optimum)
            and (model.latents or estimate.latents)
        ):
            return cls(estimate, layout, estimate.theta, factor, *parts, numbers)
        is_own = np.ones(layout.start.size, bool)
        for span in (layout.positions[name] for name in model.latents):
            is_own[span.start : span.stop] = False
        if latents := estimate.latents:
            theta, factor = latents.point, latents.sensitivity
            numbers[latents.entries] = np.arange(latents.entries.size)
        else:
            theta, factor = np.full(is_own.size, math.nan), np.zeros((is_own.size, 0))
            theta[is_own] = estimate.theta
        is_trusted = ~layout.varying() | _latents_have_errors(estimate, model)
        on_ridge = ~is_trusted & on_ridge.any()
        is_trusted[is_own], on_ridge[is_own] = parts
        is_trusted &= latents is not None
        return cls(estimate, layout, theta, factor, is_trusted, on_ridge, numbers, latents)

    @property
    def has_errors(self) -> Mask:
        """The entries that have a part in the covariance."""
        return self.cov_factor.any(axis=1) | (self.numbers >= 0)

    def in_latents(self, jacobian: Any) -> Any:
        """Return the derivatives in the latents, by number, of a CSR array of those in theta."""
        from scipy import sparse

        entries = np.flatnonzero(self.numbers >= 0)
        shape = self.theta.size, self.latents.entries.size if self.latents else 0
        chosen = np.ones(entries.size), (entries, self.numbers[entries])
        return jacobian @ sparse.csr_array(chosen, shape=shape)

    def conditional_variances(self, in_latents: Any) -> Array:
        """Return the variance of each row of `in_latents`, given the other parameters."""
        if not (self.latents and in_latents.nnz):
            return np.zeros(in_latents.shape[0])
        return conditional_variances(self.latents, in_latents)

    def ridge_points(self, purpose: str) -> list[tuple[float, Array]]:
        """Return other thetas that fit as well, each after the relative size of its step."""
        optimum = self.estimate.with_objective(purpose)
        optimum = optimum.restricted or optimum
        points = ridge_points(optimum, optimum.entries_with(Status.NOT_IDENTIFIED))
        if isinstance(optimum.objective, MarginalObjective):
            marginal = optimum.objective.marginal
            points = [
                (size, marginal.integrand.declared_point(mode.at.setting, mode.at.v + mode.step))
                for size, theta in points
                if isinstance(mode := marginal.mode(theta), Mode)
            ]
        if (sources := self.sources) is None:
            return points
        return [(size, np.where(sources < 0, self.theta, each[sources])) for size, each in points]


def _latents_have_errors(optimum: Optimum, density: Density) -> bool:
    """Tell whether the latents' errors stand, with the entries at fault held where they are.

    They do if those are on a bound, or are coefficients of one formula, whose predictor the data
    determine in any case.
    """
    at_fault = optimum.layout.reported() & ~optimum.is_trusted
    at_fault &= ~optimum.entries_with(Status.AT_BOUND)
    is_named = optimum.entries_with(Status.NOT_IDENTIFIED)
    is_named |= optimum.entries_with(Status.NO_FINITE_MLE)
    formulas = density.regression.state.designs if density.regression else ()
    spans = [range(0), *(optimum.layout.positions[coefficients_of(name)] for name in formulas)]
    is_harmless = any((at_fault & is_named)[span].sum() == at_fault.sum() for span in spans)
    return optimum.is_supremum and is_harmless
