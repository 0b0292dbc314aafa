"""The fitting workloads as a user would write them: one row each, with no manual optimisation."""

import math

import numpy as np

import probad as pb


def weibull(x, c, scale):
    log_z = math.log(x / scale)
    return math.log(c / scale) + (c - 1) * log_z - math.exp(c * log_z)


def student_t(x, df, loc, scale):
    z = (x - loc) / scale
    constant = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - 0.5 * math.log(df * math.pi)
    return constant - math.log(scale) - (df + 1) / 2 * math.log1p(z * z / df)


def gev(x, c, loc, scale):
    t = 1 - c * (x - loc) / scale
    if t <= 0:
        return -math.inf
    log_t = math.log(t)
    return (1 / c - 1) * log_t - math.exp(log_t / c) - math.log(scale)


def mixture(x, w, mu, sigma, rate):
    density = w * math.exp(-0.5 * ((x - mu) / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))
    if x >= 0:
        density += (1 - w) * rate * math.exp(-rate * x)
    return math.log(density)


def negbin_reg(y, X, beta, alpha):
    r, eta = 1 / alpha, np.dot(X, beta)
    counts = math.lgamma(y + r) - math.lgamma(r) - math.lgamma(y + 1)
    return counts + r * math.log(r) + y * eta - (r + y) * math.log(r + math.exp(eta))


MODELS = {
    "weibull": {"c": pb.positive(), "scale": pb.positive()},
    "student_t": {"df": pb.positive(), "loc": pb.real(), "scale": pb.positive()},
    "gev": {"c": pb.real(), "loc": pb.real(), "scale": pb.positive()},
    "mixture": {
        "w": pb.interval(0, 1),
        "mu": pb.real(),
        "sigma": pb.positive(),
        "rate": pb.positive(),
    },
    "negbin_reg": {"beta": pb.real(shape="X.1"), "alpha": pb.positive()},
}


def simulate(name, n):
    """Return simulated columns of data, and parameter values near the true ones."""
    rng = np.random.default_rng(0)
    if name == "weibull":
        return [2 * rng.weibull(1.5, n)], (1.4, 2.1)
    if name == "student_t":
        return [1 + 2 * rng.standard_t(4, n)], (5.0, 0.9, 2.1)
    if name == "gev":
        return [3 + 5 * (rng.exponential(size=n) ** -0.1 - 1)], (-0.08, 3.1, 0.55)
    if name == "mixture":
        x = np.where(rng.random(n) < 0.3, rng.normal(1, 0.2, n), rng.exponential(0.9, n))
        return [x], (0.35, 1.05, 0.25, 1.0)
    X = np.column_stack([np.ones(n), rng.normal(size=(n, 9))])
    y = rng.negative_binomial(2, 2 / (2 + np.exp(0.1 * X.sum(axis=1))))
    return [y.astype(float), X], (np.full(10, 0.08), 0.6)
