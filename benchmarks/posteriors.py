"""Posteriors from posteriordb, written as a user would write them.

Each function takes that posterior's data, and returns the arguments for `probad.sample`.
"""

import json
import math
from pathlib import Path

import numpy as np

import probad as pb
from probad import distributions as d
from probad import special

DIRECTORY = Path(__file__).resolve().parents[2] / "shared/reference/posteriordb"
QUICK = "eight_schools", "kidiq", "earnings", "mesquite", "sblrc", "arK", "garch11"
WITH_REFERENCE = (
    *QUICK,
    "diamonds",
    "low_dim_gauss_mix",
    "hmm_example",
    "gp_pois_regr",
    "lotka_volterra",
)


def load(name, directory=DIRECTORY):
    raw = json.loads((directory / name / "data.json").read_text())
    return {
        key: np.array(value) if isinstance(value, list) else value for key, value in raw.items()
    }


@pb.model(mu=pb.real(), tau=pb.positive(), z=pb.real(shape="y"))
def schools(y, sigma, mu, tau, z):
    lp = d.norm.logpdf(mu, 0, 5) + d.cauchy.logpdf(tau, 0, 5)
    return lp + d.norm.logpdf(z, 0, 1).sum() + d.norm.logpdf(y, mu + tau * z, sigma).sum()


def eight_schools(data):
    return {"model": schools, "data": data}


@pb.likelihood(intercept=pb.real(), slope=pb.real(), sigma=pb.positive())
def child_score(kid_score, mom_iq, intercept, slope, sigma):
    return d.norm.logpdf(kid_score, intercept + slope * mom_iq, sigma)


def kidiq(data):
    return {"model": child_score, "data": data, "prior": {"sigma": d.cauchy(0, 2.5)}}


@pb.likelihood(beta=pb.real(shape="X.1"), sigma=pb.positive())
def regression(y, X, beta, sigma):
    return d.norm.logpdf(y, X @ beta, sigma)


def _regress(y, *columns, prior=None):
    X = np.column_stack(np.broadcast_arrays(*columns)).astype(float)
    return {"model": regression, "data": {"y": y, "X": X}, "prior": prior}


def earnings(data):
    height, male = data["height"], data["male"]
    return _regress(np.log(data["earn"]), 1, height, male, height * male)


def mesquite(data):
    sizes = "diam1", "diam2", "canopy_height", "total_height", "density"
    logs = [np.log(data[name]) for name in sizes]
    return _regress(np.log(data["weight"]), 1, *logs, data["group"])


def sblrc(data):
    return _regress(data["y"], *data["X"].T, prior={"beta": d.norm(0, 10), "sigma": d.norm(0, 10)})


def arK(data):
    y, order = data["y"], data["K"]
    lagged = [y[order - lag : -lag] for lag in range(1, order + 1)]
    prior = {"beta": d.norm(0, 10), "sigma": d.cauchy(0, 2.5)}
    return _regress(y[order:], 1, *lagged, prior=prior)


@pb.likelihood(b=pb.real(shape="Z.1"), Intercept=pb.real(), sigma=pb.positive())
def price(Y, Z, b, Intercept, sigma):
    return d.norm.logpdf(Y, Intercept + Z @ b, sigma)


def diamonds(data):
    X = data["X"][:, 1:]
    prior = {"b": d.norm(0, 1), "Intercept": d.t(3, 8, 10), "sigma": d.t(3, 0, 10)}
    return {"model": price, "data": {"Y": data["Y"], "Z": X - X.mean(axis=0)}, "prior": prior}


@pb.model(mu=pb.real(), alpha0=pb.positive(), alpha1=pb.interval(0, 1), share=pb.interval(0, 1))
def volatility(y, sigma1, mu, alpha0, alpha1, share):
    beta1 = share * (1 - alpha1)
    lp, variance = math.log1p(-alpha1), sigma1**2  # the Jacobian makes beta1 flat
    for value in y:
        lp += d.norm.logpdf(value, mu, math.sqrt(variance))
        variance = alpha0 + alpha1 * (value - mu) ** 2 + beta1 * variance
    return lp


def garch11(data):
    return {"model": volatility, "data": data}


@pb.likelihood(mu=pb.ordered(2), sigma=pb.positive(shape=2), theta=pb.interval(0, 1))
def two_normals(y, mu, sigma, theta):
    first = math.log(theta) + d.norm.logpdf(y, mu[0], sigma[0])
    return np.logaddexp(first, math.log1p(-theta) + d.norm.logpdf(y, mu[1], sigma[1]))


def low_dim_gauss_mix(data):
    prior = {"mu": d.norm(0, 2), "sigma": d.norm(0, 2), "theta": d.beta(5, 5)}
    return {"model": two_normals, "data": data, "prior": prior}


@pb.model(A=pb.simplex(("K", "K")), mu=pb.positive_ordered("K"))
def hidden_states(y, A, mu):
    lp = d.norm.logpdf(mu[0], 3, 1) + d.norm.logpdf(mu[1], 10, 1)
    log_A, forward = np.log(A), d.norm.logpdf(y[0], mu, 1)
    for value in y[1:]:
        arriving = np.logaddexp(forward[0] + log_A[0], forward[1] + log_A[1])
        forward = arriving + d.norm.logpdf(value, mu, 1)
    return lp + special.logsumexp(forward)


def hmm_example(data):
    return {"model": hidden_states, "data": data}


def latent_function(x, rho, alpha, z):
    cov = alpha**2 * np.exp(-0.5 * ((x[:, None] - x) / rho) ** 2) + 1e-10 * np.eye(len(x))
    return np.linalg.cholesky(cov) @ z


@pb.model(rho=pb.positive(), alpha=pb.positive(), z=pb.real(shape="x"))
def smooth_counts(x, k, rho, alpha, z):
    return d.poisson.logpmf(k, np.exp(latent_function(x, rho, alpha, z))).sum()


def gp_pois_regr(data):
    prior = {"rho": d.gamma(25, scale=1 / 4), "alpha": d.norm(0, 2), "z": d.norm(0, 1)}
    return {"model": smooth_counts, "data": data, "prior": prior, "target_accept": 0.99}


def _growth(u, v, theta):
    return (theta[0] - theta[1] * v) * u, (theta[3] * u - theta[2]) * v


def _runge_kutta(u, v, theta, h):
    u1, v1 = _growth(u, v, theta)
    u2, v2 = _growth(u + h / 2 * u1, v + h / 2 * v1, theta)
    u3, v3 = _growth(u + h / 2 * u2, v + h / 2 * v2, theta)
    u4, v4 = _growth(u + h * u3, v + h * v3, theta)
    return u + h / 6 * (u1 + 2 * u2 + 2 * u3 + u4), v + h / 6 * (v1 + 2 * v2 + 2 * v3 + v4)


@pb.model(theta=pb.positive(shape=4), z_init=pb.positive(shape=2), sigma=pb.positive(shape=2))
def predator_and_prey(ts, y_init, y, theta, z_init, sigma):
    lp = d.lognorm.logpdf(y_init, sigma, 0, z_init).sum()
    u, v, now = z_init[0], z_init[1], 0.0
    for n in range(len(ts)):
        for _ in range(10):
            u, v = _runge_kutta(u, v, theta, (ts[n] - now) / 10)
        now = ts[n]
        lp += d.lognorm.logpdf(y[n, 0], sigma[0], 0, u) + d.lognorm.logpdf(y[n, 1], sigma[1], 0, v)
    return lp


def lotka_volterra(data):
    prior = {
        "theta": d.norm([1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]),
        "z_init": d.lognorm(1, scale=10),
        "sigma": d.lognorm(1, scale=math.exp(-1)),
    }
    return {"model": predator_and_prey, "data": data, "prior": prior, "target_accept": 0.99}


@pb.likelihood(
    mu_alpha=pb.real(),
    sigma_alpha=pb.positive(),
    z=pb.real(shape="J"),
    beta=pb.real(),
    sigma_y=pb.positive(),
)
def house(log_radon, county, floor_measure, mu_alpha, sigma_alpha, z, beta, sigma_y):
    level = mu_alpha + sigma_alpha * z[county]
    return d.norm.logpdf(log_radon, level + beta * floor_measure, sigma_y)


def radon_all(data):
    """Return the radon model as the peers define it, without the uranium term."""
    wide, unit = d.norm(0, 10), d.norm(0, 1)
    prior = {"mu_alpha": wide, "sigma_alpha": unit, "z": unit, "beta": wide, "sigma_y": unit}
    return {"model": house, "data": data | {"county": data["county_idx"] - 1}, "prior": prior}
