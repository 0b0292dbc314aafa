"""A seeded table with covariates of each kind, and a response for each family."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special

import probad as pb
from probad.modeling.binding import bind
from probad.modeling.options import Options

REFERENCE = Path(__file__).resolve().parents[4] / "shared" / "reference" / "mixed"


def table(n=400, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=n), rng.uniform(0.5, 3, size=n)
    g, h = rng.choice(["a", "b", "c"], n), rng.choice(["u", "v"], n)
    eta = 0.3 + 0.6 * x - 0.4 * (g == "b") + 0.5 * (g == "c")
    mu, trials, event_time = np.exp(eta), rng.integers(1, 9, n), np.exp(eta) * rng.weibull(1.5, n)
    limit = rng.uniform(0.5, 4, n)
    columns = {
        "x": x,
        "z": z,
        "g": g,
        "h": h,
        "k": rng.integers(1, 5, n),
        "w": rng.integers(0, 4, n),
        "trials": trials,
        "y": eta + rng.normal(size=n) * z / 2,
        "yes": rng.random(n) < special.expit(eta),
        "successes": rng.binomial(trials, special.expit(eta)),
        "count": rng.poisson(mu * z),
        "clumped": rng.poisson(mu * rng.gamma(2, 1 / 2, n)),
        "inflated": rng.poisson(3 * mu) * (rng.random(n) > special.expit(z - 2.5)),
        "size": rng.gamma(3, mu / 3),
        "grade": np.digitize(eta + rng.logistic(size=n), [-0.5, 0.5, 1.5]),
        "time": np.minimum(event_time, limit),
        "died": event_time <= limit,
    }
    return pd.DataFrame(columns)


def bound(formula, data, **options):
    """Return the `FittedRegression` of a normal model, which is not fitted."""
    return bind(pb.regression("norm", formula), data, Options.parse(**options)).regression


def design(formula, data, new=None, **options):
    """Return the design of the fitted rows or of new ones, with its labels."""
    fitted = bound(formula, data, **options)
    rows = fitted.fitted_rows() if new is None else fitted.new_rows(new)
    labels = fitted.state.designs["loc"].labels()
    return pd.DataFrame(rows.design("loc").toarray(), rows.index, labels)


def reference(name):
    """Return R's answers for a model, and its data."""
    if not REFERENCE.is_dir():
        pytest.skip("the reference data in ../shared/reference is not here")
    content = json.loads((REFERENCE / "references.json").read_text())
    factors = content["data"][name]["factors"]
    types = {key: pd.CategoricalDtype(levels, key == "Sat") for key, levels in factors.items()}
    return content["models"][name], pd.read_csv(REFERENCE / f"{name}.csv", dtype=types)
