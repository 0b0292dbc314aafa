"""Models with latent variables that several test files share, so that each compiles once."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import probad as pb
from probad import distributions as d
from tests.modeling.regression.tables import REFERENCE


@pb.likelihood(a=pb.real(), tau=pb.positive(), u=pb.latent(d.norm(0, "tau"), shape="herd.levels"))
def counts(k, herd, a, u):
    return d.poisson_log.logpmf(k, a + u[herd])


@pb.model(a=pb.real(), sd=pb.positive(), phi=pb.interval(-1, 1), u=pb.latent(shape="y"))
def autoregressive_counts(y, a, sd, phi, u):
    total = d.norm.logpdf(u[0], 0, sd)
    step = sd * math.sqrt(1 - phi * phi)
    for t in range(1, len(u)):
        total += d.norm.logpdf(u[t], phi * u[t - 1], step)
    for t in range(len(u)):
        total += d.poisson_log.logpmf(y[t], a + u[t])
    return total


def grouped(groups=30, size=6, seed=0, sd=(0.8, 0.5), corr=0.4):
    """Simulate normal, binary and count responses with correlated intercepts and slopes."""
    rng, n = np.random.default_rng(seed), groups * size
    g, x = np.repeat(np.arange(groups), size), rng.normal(size=n)
    first, second = rng.normal(size=(2, groups))
    slopes = sd[1] * (corr * first + math.sqrt(1 - corr**2) * second)
    eta = 0.3 + 0.5 * x + sd[0] * first[g] + slopes[g] * x
    responses = {"y": eta + 0.7 * rng.normal(size=n), "k": rng.poisson(np.exp(eta))}
    yes = rng.logistic(size=n) < eta
    return pd.DataFrame({"g": g, "h": rng.integers(8, size=n), "x": x, "yes": yes, **responses})


def reference(name):
    """Return R's answers for a mixed model, and its data."""
    if not REFERENCE.is_dir():
        pytest.skip("the reference data in ../shared/reference is not here")
    content = json.loads((REFERENCE / "references.json").read_text())
    model = content["models"][name]
    factors = content["data"][model["data"]]["factors"]
    types = {key: pd.CategoricalDtype(each) for key, each in factors.items() if type(each) is list}
    return model, pd.read_csv(REFERENCE / f"{model['data']}.csv", dtype=types)
