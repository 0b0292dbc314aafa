"""Hierarchical models, whose effects can be integrated out to leave a few hyperparameters."""

import numpy as np
from scipy import special

import probad as pb
from benchmarks.hard_posteriors.case import Case, by_quadrature, identity

_LOG_SCALE = 0.0, 0.5, np.exp


def _noncentred(y, se, width, mu, tau, z):
    prior = -0.5 * (mu / 10) ** 2 - np.log1p((tau / width) ** 2) - 0.5 * (z * z).sum()
    return prior - 0.5 * (((y - mu - tau * z) / se) ** 2).sum()


def _centred(y, se, width, mu, tau, z):
    prior = -0.5 * (mu / 10) ** 2 - np.log1p((tau / width) ** 2) - len(y) * np.log(tau)
    return prior - 0.5 * (((z - mu) / tau) ** 2).sum() - 0.5 * (((y - z) / se) ** 2).sum()


def group_means(groups, noise, *, centred=False, width=2.5, seed=0):
    """A meta-analysis with a half-Cauchy prior. `noise` is relative to the spread of the means."""
    random = np.random.default_rng(seed)
    se = noise * random.uniform(0.7, 1.4, groups)
    y = random.normal(1, np.hypot(1, se))

    def marginal(mu, log_tau):
        variance = np.exp(2 * log_tau)[..., None] + se**2
        rows = (np.log(variance) + (y - mu[..., None]) ** 2 / variance).sum(axis=-1)
        return -0.5 * (rows + (mu / 10) ** 2) - np.log1p(np.exp(2 * log_tau) / width**2) + log_tau

    return Case(
        _centred if centred else _noncentred,
        {"mu": pb.real(), "tau": pb.positive(), "z": pb.real(shape=groups)},
        {"y": y, "se": se, "width": width},
        lambda: by_quadrature(marginal, {"mu": (1, 0.5, identity), "tau": _LOG_SCALE}, 201, 5),
    )


def _slopes(y, x, mu, tau0, tau1, rho, sigma, z0, z1):
    intercepts = mu[0] + tau0 * z0
    slopes = mu[1] + tau1 * (rho * z0 + np.sqrt(1 - rho * rho) * z1)
    residuals = y - intercepts[:, None] - slopes[:, None] * x
    prior = np.log1p(-rho * rho) - (tau0**2 + tau1**2) / 8 - sigma - 0.5 * (z0 @ z0 + z1 @ z1)
    return prior - y.size * np.log(sigma) - 0.5 * (residuals * residuals).sum() / sigma**2


def varying_slopes(groups, rows, correlation, *, seed=0):
    """Non-centred intercepts and slopes, with an LKJ(2) prior on their correlation."""
    random, x = np.random.default_rng(seed), np.linspace(-1.7, 1.7, rows)
    cov = np.outer([1, 0.6], [1, 0.6]) * [[1, correlation], [correlation, 1]]
    design = np.column_stack([np.ones(rows), x])
    y = random.multivariate_normal([1, 2], cov, groups) @ design.T
    y += random.normal(0, 0.5, y.shape)
    fitted, squares = np.linalg.lstsq(design, y.T)[:2]
    (s00, s01), (_, s11) = (groups - 1) * np.cov(fitted)

    def marginal(log_tau0, log_tau1, angle, log_sigma):
        tau0, tau1, rho, sigma = (
            np.exp(log_tau0),
            np.exp(log_tau1),
            np.tanh(angle),
            np.exp(log_sigma),
        )
        v00, v11, v01 = tau0**2 + sigma**2 / rows, tau1**2 + sigma**2 / (x @ x), rho * tau0 * tau1
        det = v00 * v11 - v01**2
        between = (groups - 1) * np.log(det) + (v11 * s00 + v00 * s11 - 2 * v01 * s01) / det
        within = groups * (rows - 2) * 2 * log_sigma + squares.sum() / sigma**2
        prior = 2 * np.log1p(-rho * rho) - (tau0**2 + tau1**2) / 8 - sigma
        return prior + log_tau0 + log_tau1 + log_sigma - 0.5 * (between + within)

    scales = {name: pb.positive() for name in ("tau0", "tau1", "sigma")}
    effects = {name: pb.real(shape=groups) for name in ("z0", "z1")}
    axes = {"tau0": (0, 0.3, np.exp), "tau1": (-0.5, 0.3, np.exp), "rho": (0.5, 0.4, np.tanh)}
    return Case(
        _slopes,
        {"mu": pb.real(shape=2), "rho": pb.interval(-1, 1)} | scales | effects,
        {"y": y, "x": x},
        lambda: by_quadrature(marginal, axes | {"sigma": (-0.7, 0.08, np.exp)}, 31, 3.3),
    )


def _crossed(y, mu, tau_a, tau_b, sigma, a, b):
    residuals = y - mu - tau_a * a[:, None] - tau_b * b
    prior = -tau_a - tau_b - sigma - 0.5 * (a @ a + b @ b)
    return prior - y.size * np.log(sigma) - 0.5 * (residuals * residuals).sum() / sigma**2


def crossed_effects(rows, columns, *, seed=0):
    """Two non-centred crossed factors, whose marginal likelihood is that of the ANOVA table."""
    random = np.random.default_rng(seed)
    y = random.normal(size=(rows, 1)) + random.normal(0, 0.4, columns)
    y += random.normal(0, 0.6, y.shape)
    a, b = y.mean(axis=1, keepdims=True) - y.mean(), y.mean(axis=0) - y.mean()
    squares = columns * (a * a).sum(), rows * (b * b).sum(), ((y - y.mean() - a - b) ** 2).sum()

    def marginal(*logs):
        tau_a, tau_b, sigma = map(np.exp, logs)
        variances = sigma**2 + columns * tau_a**2, sigma**2 + rows * tau_b**2, sigma**2
        table = zip(
            (rows - 1, columns - 1, (rows - 1) * (columns - 1)), squares, variances, strict=True
        )
        deviance = sum(df * np.log(v) + ss / v for df, ss, v in table)
        return sum(logs) - tau_a - tau_b - sigma - 0.5 * deviance

    axes = {"tau_a": _LOG_SCALE, "tau_b": (-1, 0.5, np.exp), "sigma": (-0.5, 0.1, np.exp)}
    effects = {"a": pb.real(shape=rows), "b": pb.real(shape=columns)}
    return Case(
        _crossed,
        {"mu": pb.real()} | {name: pb.positive() for name in axes} | effects,
        {"y": y},
        lambda: by_quadrature(marginal, axes, 61, 4),
    )


def _binomial(k, n, mu, tau, z):
    eta = mu + tau * z
    return (k * eta - n * np.logaddexp(0.0, eta) - 0.5 * z * z).sum() - tau - mu * mu / 50


def _poisson(k, n, mu, tau, z):
    eta = mu + tau * z
    return (k * eta - n * np.exp(eta) - 0.5 * z * z).sum() - tau - mu * mu / 50


def random_intercepts(groups, n, *, counts=False, seed=0):
    """Binomial or Poisson outcomes, from `n` trials or units of exposure in each group."""
    random = np.random.default_rng(seed)
    eta = random.normal(-0.5, 1, groups)
    k = random.poisson(n * np.exp(eta)) if counts else random.binomial(n, special.expit(eta))

    def marginal(mu, log_tau):
        z, tau = np.linspace(-7, 7, 401), np.exp(log_tau)
        eta = mu[..., None] + tau[..., None] * z
        rest = -n * (np.exp(eta) if counts else np.logaddexp(0, eta)) - 0.5 * z * z
        table = zip(*np.unique(k, return_counts=True), strict=True)
        rows = sum(count * special.logsumexp(each * eta + rest, axis=-1) for each, count in table)
        return rows + log_tau - tau - mu * mu / 50

    axes = {"mu": (-0.5, 0.3, identity), "tau": (0, 0.3, np.exp)}
    return Case(
        _poisson if counts else _binomial,
        {"mu": pb.real(), "tau": pb.positive(), "z": pb.real(shape=groups)},
        {"k": k.astype(float), "n": float(n)},
        lambda: by_quadrature(marginal, axes, 41, 4),
    )


def _horseshoe(y, tau, local, z):
    prior = -np.log1p(tau * tau) - np.log1p(local * local).sum() - 0.5 * (z @ z)
    return prior - 0.5 * ((y - tau * local * z) ** 2).sum()


def horseshoe(size, *, seed=0):
    """Normal means, three of them large, under a non-centred horseshoe prior."""
    y = np.random.default_rng(seed).normal(5.0 * (np.arange(size) < 3))

    def marginal(log_tau):
        log_local = np.linspace(-25, 25, 501)
        variance = (1 + np.exp(2 * (log_tau[:, None] + log_local)))[..., None]
        rows = -np.log(np.cosh(log_local))[:, None] - 0.5 * (np.log(variance) + y * y / variance)
        return special.logsumexp(rows, axis=1).sum(axis=-1) - np.log(np.cosh(log_tau))

    return Case(
        _horseshoe,
        {"tau": pb.positive(), "local": pb.positive(shape=size), "z": pb.real(shape=size)},
        {"y": y},
        lambda: by_quadrature(marginal, {"tau": _LOG_SCALE}, 101, 3.5),
    )
