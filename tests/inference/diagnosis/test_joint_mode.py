"""Random effects that were maximised with their scale, and models that only look like that."""

import itertools
import math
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


def drawn(spread, size=4, seed=0):
    """Rows of 30 groups, with the weight that counts each group's density once."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(30), rng.integers(size - 1, size + 2, 30))
    y = rng.normal(2 + spread * rng.normal(size=30)[group])
    return {"y": y, "group": group, "share": 1 / np.bincount(group)[group]}


def in_the_row(y, group, share, mean, spread, u, noise):
    own = -0.5 * ((u[group] - mean) / spread) ** 2 - np.log(spread)
    return -0.5 * ((y - u[group]) / noise) ** 2 - np.log(noise) + share * own


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("spread", [2, 30])
@pytest.mark.parametrize("is_declared", [True, False])
def test_a_density_inside_the_row_function(spread, unit, is_declared):
    data = drawn(spread)
    data["y"] *= unit
    means = np.bincount(data["group"], data["share"] * data["y"])
    start = {"mean": 2 * unit, "spread": spread * unit, "u": means, "noise": unit}
    declare = pb.likelihood(mean=pb.real(), spread=SCALE, u=EFFECTS, noise=SCALE)
    model = declare(in_the_row) if is_declared else in_the_row
    result, names = named(pb.fit, model, data, start=start)
    assert result.converged and names == ["spread"]
    fixed = {"spread": start.pop("spread")}
    assert named(pb.fit, model, data, start=start, fixed=fixed)[1] == []


def test_standardised_effects_inside_the_row_function():
    @pb.likelihood(mean=pb.real(), spread=SCALE, z=EFFECTS)
    def row(y, group, share, mean, spread, z):
        return -0.5 * (y - mean - spread * z[group]) ** 2 - share * (
            0.5 * z[group] ** 2 + spread / 30
        )

    result, names = named(pb.fit, row, drawn(2))
    assert result.converged and names == ["spread"]


def test_gamma_effects_inside_the_row_function():
    @pb.likelihood(shape=SCALE, rate=SCALE, u=pb.positive(shape=30))
    def row(k, group, shape, rate, u):
        own = shape * np.log(rate * u[group]) - rate * u[group] - math.lgamma(shape)
        return k * np.log(u[group]) - u[group] + own

    rng = np.random.default_rng(1)
    k = rng.poisson(rng.gamma(3, 8, 30))
    result, names = named(pb.fit, row, {"k": k, "group": np.arange(30)}, start={"u": k + 0.5})
    assert result.converged and names == ["shape", "rate"]


@pb.model(mean=pb.real(), log_spread=pb.real(), u=EFFECTS, noise=SCALE)
def whole_centred(y, group, df, mean, log_spread, u, noise):
    total = 0.0
    for each in u:  # Student's t
        total -= (df + 1) / 2 * np.log1p(
            ((each - mean) / np.exp(log_spread)) ** 2 / df
        ) + log_spread
    for i in range(len(y)):
        total -= 0.5 * ((y[i] - u[group[i]]) / noise) ** 2 + np.log(noise)
    return total


@pytest.mark.parametrize("df", [5.0, 1e12])
def test_a_well_determined_scale_in_a_whole_model(df):
    data = drawn(20) | {"df": df}
    result, names = named(pb.fit, whole_centred, data, start={"log_spread": 3})
    assert result.converged and names == ["log_spread"]
    assert pb.fit(whole_centred, data, fixed={"log_spread": 3}).problems == ()


@pytest.mark.parametrize("offset", [0, -2, 1e6])
@pytest.mark.parametrize("spread", [0, 5])
def test_fixed_effects_with_a_residual_deviation_are_no_random_effects(spread, offset):
    @pb.likelihood(u=EFFECTS, noise=SCALE)
    def row(y, group, u, noise):
        return -0.5 * ((y - u[group]) / noise) ** 2 - np.log(noise)

    data = drawn(spread)
    data["y"] += offset
    assert pb.fit(row, data, start={"u": 2 + offset}).problems == ()


def test_the_baseline_of_a_factorial_design_is_no_scale():
    """Its mixed derivative is free of the counts, and changes sign as a scale's does."""

    @pb.likelihood(baseline=SCALE, beta=pb.real(shape=4))
    def row(k, X, baseline, beta):
        log_rate = np.log(baseline) + X @ beta
        return k * log_rate - np.exp(log_rate)

    X = np.array(list(itertools.product([-1.0, 1.0], repeat=4)))
    k = np.random.default_rng(2).poisson(2 * np.exp(X @ [0.5, -0.4, 0.3, 0.1]))
    assert pb.fit(row, {"k": k, "X": X}).problems == ()


def test_a_scale_that_is_a_fixed_entry_makes_no_joint_mode():
    @pb.likelihood(u=EFFECTS, sd=pb.positive(shape=2))
    def row(y, group, u, sd):
        return -0.5 * ((y - u[group]) / sd[1]) ** 2 - np.log(sd[1])

    def prior(u, sd):
        return -0.5 * np.sum((u / sd[0]) ** 2) - u.size * np.log(sd[0])

    assert pb.fit(row, DATA, prior=prior, fixed={"sd[0]": 2}).problems == ()
    options = {"prior": prior, "fixed": {"sd[1]": 2.5}, "start": {"u": 2, "sd[0]": 2}}
    assert named(pb.fit, row, DATA, **options)[1] == ["sd[0]"]
