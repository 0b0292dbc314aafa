"""The gradient of a marginal likelihood as an expectation over the latents, given the data.

The points v = mode + C·z, at which that is taken, move with theta. So their weights change only by
as much as F is not quadratic, and a few of them give an accurate gradient.
"""

from typing import NamedTuple

from probad._typing import Array
from probad.modeling.latent.inner_search import Mode
from probad.modeling.latent.integrand import Integrand


class GradientMeans(NamedTuple):
    """The means that such a gradient needs. g is the gradient of the terms that have latents.

    Attributes:
        in_entries: That of g, in all the joint density's entries.
        in_factor: That of the outer product of g in u with v, in the entries of Λ.
        linear: That of F's gradient in v, which the mode's move multiplies.
        covariance: The matrix whose trace with half the change of F's Hessian is the effect of the
            change in C and in its determinant. For a quadratic F, it is C·Cᵀ.
    """

    in_entries: Array
    in_factor: Array
    linear: Array
    covariance: Array


def expected_gradient(
    integrand: Integrand, mode: Mode, at_mode: Array, means: GradientMeans
) -> tuple[Array, Array]:
    """Return the same as `Integrand.outer_gradient`, with F's own gradient replaced by its mean.

    `at_mode` is g at the expansion's point.
    """
    at, latents = mode.at, integrand.latent_entries
    gradient, of_trace = integrand.outer_gradient(at, mode.factor, means.covariance, means.linear)
    change = means.in_entries - at_mode
    in_factor = means.in_factor - at.setting.to_latents.factor.outer(at_mode[latents], at.v)
    integrand.standardization.pull_back(at.point, change[latents], in_factor, change)
    return gradient + change[integrand.outer_entries], of_trace
