"""A posterior with known marginals, and the quadrature that gives them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import integrate, interpolate, special

import probad as pb

LEVELS = np.array([0.01, 0.99])  # of the quantiles that are checked


class Case(NamedTuple):
    """A log-density that uses `np` alone, so that both Numba and JAX can compile it."""

    log_density: Callable
    parameters: dict
    data: dict
    quantiles: Callable  # returns the exact quantiles at `LEVELS`, by the name of an entry

    def sample(self, **options):
        return pb.sample(pb.model(**self.parameters)(self.log_density), self.data, **options)


def entry(draws, name):
    """Return the draws of a scalar, or of the first entry of an array, by (chain, draw)."""
    values = np.asarray(draws[name])
    return values.reshape(*values.shape[:2], -1)[..., 0]


def by_quadrature(log_density, axes, points=301, reach=7.0, passes=2):
    """Return the marginal quantiles of a density of a few variables, by the trapezoid rule.

    `axes` has a guess of (centre, scale) for each variable, and the function that maps it to a
    parameter. The nodes are centre + scale·sinh(t), to resolve the peak and reach far tails.
    """
    t, fine = (np.linspace(-reach, reach, count) for count in (points, 20_001))
    grids = [(centre, scale) for centre, scale, _ in axes.values()]
    for _ in range(passes):
        nodes = np.ix_(*(centre + scale * np.sinh(t) for centre, scale in grids))
        with np.errstate(all="ignore"):
            logp = log_density(*nodes) + sum(np.ix_(*[np.log(np.cosh(t))] * len(axes)))
        logp, found = np.nan_to_num(logp - np.nanmax(logp), nan=-np.inf), []
        for axis, (centre, scale) in enumerate(grids):
            marginal = special.logsumexp(np.moveaxis(logp, axis, 0).reshape(points, -1), axis=1)
            density = np.exp(interpolate.Akima1DInterpolator(t, marginal.clip(min=-200))(fine))
            cdf = integrate.cumulative_trapezoid(density, initial=0)
            at = np.interp([*LEVELS, 0.25, 0.5, 0.75], cdf / cdf[-1], fine)
            found.append((centre + scale * np.sinh(at), density[[0, -1]].max() / density.max()))
        grids = [(x[3], x[4] - x[2]) for x, _ in found]
    assert max(edge for _, edge in found) < 2e-3, "the grid is too narrow"
    return {name: axes[name][2](x[:2]) for name, (x, _) in zip(axes, found, strict=True)}


def identity(x):
    return x
