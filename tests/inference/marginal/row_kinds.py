"""One hand-written model whose rows read the latents in several ways, so that it compiles once."""

import math

import numpy as np
import pandas as pd
from scipy import stats

import probad as pb
from probad import distributions as d

PLAIN, BOTH, NEITHER, MIRRORED, WALLED, BRANCHING, CLIPPED, REFUSING, HEAVY = range(9)


@pb.likelihood(
    a=pb.real(),
    tau=pb.positive(),
    u=pb.latent(d.norm(0, "tau"), shape="g.levels"),
    w=pb.latent(d.norm(0, 1), shape="h.levels"),
)
def by_kind(y, g, h, kind, a, u, w):
    mean = a + u[g]
    if kind == BOTH:
        return d.norm.logpdf(y, mean, 1.0) + d.norm.logpdf(y, w[h], 1.0)
    if kind == BRANCHING and u[g] > 1.5:
        return d.norm.logpdf(y, mean, 1.0) + 0.3 * w[h]
    if kind == WALLED:
        return d.norm.logpdf(y, mean, 1.0) + (4 * math.log(3 + u[g]) if u[g] > -3 else -math.inf)
    if kind == CLIPPED and u[g] < -1:
        return -math.inf
    if kind == REFUSING and u[g] < -1:
        raise ValueError("too low")
    if kind == HEAVY:
        return -2 * math.log1p(10 * (y - mean) ** 2)
    if kind == NEITHER:
        mean = a
    if kind == MIRRORED:
        mean = a + 5 * abs(u[g] + 1e-9)
    return d.norm.logpdf(y, mean, 1.0)


def rows_of(kind, groups=12, size=3, seed=0):
    """Return rows with normal effects, in which `h` is a permutation of `g`."""
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    y = 0.5 + 1.2 * rng.normal(size=groups)[g] + rng.normal(size=g.size)
    columns = {"y": y, "g": g, "h": rng.permutation(groups)[g]}
    return pd.DataFrame(columns).assign(kind=np.resize(kind, g.size))


def normal_loglik(y, mean, *columns, scale=1.0):
    """Return the log-density of rows that share a standard normal effect for each column."""
    design = np.column_stack([np.broadcast_to(each, len(y)) for each in columns])
    cov = design @ design.T + scale**2 * np.eye(len(y))
    return stats.multivariate_normal.logpdf(y - mean, cov=cov)


def binary_groups(groups, size, sd, seed=0, intercept=0.0):
    rng, g = np.random.default_rng(seed), np.repeat(np.arange(groups), size)
    x = rng.normal(size=g.size)
    eta = intercept + 0.5 * x + sd * rng.normal(size=groups)[g]
    return pd.DataFrame({"g": g, "x": x, "yes": rng.logistic(size=g.size) < eta})
