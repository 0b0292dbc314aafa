"""State-space models, whose states a filter integrates out."""

import numpy as np
from scipy import fft, special

import probad as pb
from benchmarks.hard_posteriors.case import Case, by_quadrature, identity


def autoregression(z, phi):
    """Return the stationary AR(1) series with the innovations z."""
    states = np.empty(len(z))
    states[0] = z[0] / np.sqrt(1 - phi * phi)
    for t in range(1, len(z)):
        states[t] = phi * states[t - 1] + z[t]
    return states


def _volatility(squares, mu, phi, sigma, z):
    h = mu + sigma * autoregression(z, phi)
    prior = -mu * mu / 8 + 19 * np.log(phi) + 0.5 * np.log1p(-phi) - 2 * sigma * sigma
    return prior - 0.5 * (z @ z + (h + squares * np.exp(-h)).sum())


def stochastic_volatility(length, *, seed=0):
    """Non-centred log-variances. The exact answer is from a filter on a grid of states."""
    random = np.random.default_rng(seed)
    h = 0.3 * autoregression(random.normal(size=length), 0.95) - 1
    squares = np.exp(h) * random.normal(size=length) ** 2

    def log_likelihood(mu, phi, sigma):
        s = np.linspace(-5, 5, max(61, int(10 / np.sqrt(1 - min(phi, 0.999) ** 2))))
        steps = special.softmax(-0.5 * (s - phi * s[:, None]) ** 2 / (1 - phi * phi), axis=1)
        h = (mu[..., None] + sigma[..., None] / np.sqrt(1 - phi * phi) * s).clip(-50, 50)
        precision, total, belief = np.exp(-h), 0.0, special.softmax(-0.5 * s * s)
        for square in squares:
            belief = belief * np.exp(-0.5 * (h + square * precision).clip(max=300))
            mass = belief.sum(axis=-1, keepdims=True)
            belief, total = (belief / mass) @ steps, total + np.log(mass[..., 0])
        return total

    def marginal(logit_phi, mu, log_sigma):
        phi, sigma = special.expit(logit_phi), np.exp(log_sigma)
        rows = np.array([log_likelihood(mu[0], each, sigma[0]) for each in phi.ravel()])
        prior = -mu * mu / 8 + 20 * np.log(phi) + 1.5 * np.log1p(-phi) - 2 * sigma * sigma
        return rows + prior + log_sigma

    width = (1000 / length) ** 0.5
    axes = {
        "phi": (2.9, 0.45 * width, special.expit),
        "mu": (-1, 0.4 * width, identity),
        "sigma": (-1.2, 0.2 * width, np.exp),
    }
    return Case(
        _volatility,
        {
            "mu": pb.real(),
            "phi": pb.interval(0, 1),
            "sigma": pb.positive(),
            "z": pb.real(shape=length),
        },
        {"squares": squares},
        lambda: by_quadrature(marginal, axes, 19, 2.5, passes=1),
    )


def _random_walk(y, first, drift, sigma, z):
    residuals = y[1:] - first - drift * np.cumsum(z)
    squares = (y[0] - first) ** 2 + residuals @ residuals
    return -drift - sigma - 0.5 * (z @ z + squares / sigma**2) - len(y) * np.log(sigma)


def local_level(length, *, seed=0):
    """A non-centred random walk seen with noise. A sine transform decorrelates its differences."""
    random = np.random.default_rng(seed)
    y = random.normal(np.cumsum(random.normal(0, 0.2, length)))
    squares = fft.dst(np.diff(y), type=1, norm="ortho") ** 2
    gains = 2 - 2 * np.cos(np.pi * np.arange(1, length) / length)

    def marginal(log_drift, log_sigma):
        drift, sigma = np.exp(log_drift), np.exp(log_sigma)
        variances = drift[..., None] ** 2 + sigma[..., None] ** 2 * gains
        deviance = (np.log(variances) + squares / variances).sum(axis=-1)
        return log_drift + log_sigma - drift - sigma - 0.5 * deviance

    axes = {"drift": (-1.5, 0.4, np.exp), "sigma": (0, 0.1, np.exp)}
    return Case(
        _random_walk,
        {"first": pb.real(), "z": pb.real(shape=length - 1)} | {k: pb.positive() for k in axes},
        {"y": y},
        lambda: by_quadrature(marginal, axes, 101, 4),
    )
