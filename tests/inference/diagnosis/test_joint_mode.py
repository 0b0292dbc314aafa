"""Random effects that were maximised with their scale, and models that only look like that."""

import warnings

import numpy as np
import pytest

import probad as pb
from probad import distributions as d

RANDOM = np.random.default_rng(6)
GROUP = np.repeat(np.arange(30), 4)
DATA = {"y": RANDOM.normal(2 + 1.5 * RANDOM.normal(size=30)[GROUP]), "group": GROUP}
SCALE, EFFECTS = pb.positive(), pb.real(shape=30)


@pb.likelihood(mean=pb.real(), spread=SCALE, z=EFFECTS)
def standardised(y, group, mean, spread, z):
    return -0.5 * (y - mean - spread * z[group]) ** 2


@pb.likelihood(mean=pb.real(), spread=SCALE, u=EFFECTS, noise=SCALE)
def centred(y, group, u, noise):
    return -0.5 * ((y - u[group]) / noise) ** 2 - np.log(noise)


def population(u, mean, spread):
    return -0.5 * np.sum(((u - mean) / spread) ** 2) - u.size * np.log(spread)


@pb.model(mean=pb.real(), spread=SCALE, z=EFFECTS)
def whole(y, group, mean, spread, z):
    total = -0.5 * np.sum(z * z) - spread
    for i in range(len(y)):
        total -= 0.5 * (y[i] - mean - spread * z[group[i]]) ** 2
    return total


def named(method, *args, **kwargs):
    """A result, and the parameters of its `joint_mode`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pb.ProbadWarning)
        result = method(*args, **kwargs)
    return result, [
        name for p in result.problems if p.code == "joint_mode" for name in p.parameters
    ]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (standardised, {"prior": {"z": d.norm(), "spread": d.norm(0, 2)}}),
        (centred, {"prior": population, "start": {"spread": 2, "mean": 2}}),
        (whole, {}),
    ],
)
def test_a_joint_mode_is_reported_unless_the_scale_is_known(model, options):
    result, names = named(pb.fit, model, DATA, **options)
    assert result.converged and names == ["spread"]
    assert pb.fit(model, DATA, **options, fixed={"spread": 1.5}).problems == ()


def test_laplace_reports_it_and_keeps_its_gaussian():
    result, names = named(pb.laplace, whole, DATA)
    assert names == ["spread"]
    assert np.isfinite(result.unconstrained.cov).all()


def test_it_explains_a_scale_that_runs_away():
    noise = {"y": RANDOM.normal(size=120), "group": GROUP}
    for model, data, prior in ((centred, noise, population), (standardised, DATA, {"z": d.norm()})):
        result, names = named(pb.fit, model, data, prior=prior)
        assert not result.converged and names == ["spread"]


def test_coefficients_with_a_prior_of_their_own_are_no_random_effects():
    def known(u, mean, spread):
        return -0.5 * np.sum((u - mean) ** 2) - (spread - 1) ** 2

    assert pb.fit(centred, DATA, prior=known).problems == ()
