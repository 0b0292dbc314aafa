"""posteriordb's posteriors with reference draws. `pytest -m ""` runs the slow ones too."""

import json
import re

import numpy as np
import pytest

from benchmarks import posteriors
from probad.mcmc import convergence
from tests.inference.sampling.models import sample_warned

pytestmark = pytest.mark.skipif(
    not posteriors.DIRECTORY.exists(), reason="the reference posteriors are not beside the checkout"
)

NAMES = [
    name if name in posteriors.QUICK else pytest.param(name, marks=pytest.mark.slow)
    for name in posteriors.WITH_REFERENCE
]


def as_in_the_reference(name, p, data):
    """Derive the reference's parameters that ours do not have with the same name and shape."""
    match name:
        case "eight_schools":
            return {"theta": p["mu"][..., None] + p["tau"][..., None] * p["z"]}
        case "kidiq":
            return {"beta": np.stack([p["intercept"], p["slope"]], axis=-1)}
        case "arK":
            return {"alpha": p["beta"][..., 0], "beta": p["beta"][..., 1:]}
        case "garch11":
            return {"beta1": p["share"] * (1 - p["alpha1"])}
        case "hmm_example":
            return {"theta1": p["A"][..., 0, :], "theta2": p["A"][..., 1, :]}
        case "gp_pois_regr":
            latent = posteriors.latent_function
            return {"f": p.derived(lambda rho, alpha, z: latent(data["x"], rho, alpha, z))}
    return {}


def distances(name, seed):
    """Return the worst error of a mean (in Monte Carlo errors) and of an sd, and the top R-hat."""
    data = posteriors.load(name)
    result, _ = sample_warned(**getattr(posteriors, name)(data), seed=seed)
    draws = dict(result) | as_in_the_reference(name, result, data)
    reference = json.loads((posteriors.DIRECTORY / name / "reference.json").read_text())
    rows = []
    for label, known in reference["parameters"].items():
        key, index = re.fullmatch(r"(\w+)(?:\[(\d+)\])?", label).groups()
        own = draws[key][..., int(index) - 1] if index else draws[key]
        error = np.hypot(convergence.mcse_mean(own), known["mcse_mean"])
        shift, spread = (own.mean() - known["mean"]) / error, own.std() / known["sd"] - 1
        rows.append([shift, spread, convergence.mixing(own).r_hat])
    return np.abs(rows).max(axis=0)


@pytest.mark.parametrize("name", NAMES)
def test_matches_the_reference(name):
    shift, spread, r_hat = distances(name, seed=1)
    assert shift <= 4 and spread <= 0.1 and r_hat <= 1.01
