"""Seeded simulations: intervals cover at their rate, and regular fits raise no problem."""

import math

import numpy as np
import pytest
from scipy import special, stats

import probad as pb
from probad import distributions as d
from tests.inference.small_models import regression


def covers(intervals, truth):
    return ((intervals.lower <= truth) & (truth <= intervals.upper)).tolist()


def assert_rate(label, hits):
    """Each column's count must be one that a true rate of 95% gives in 999 simulations of 1,000."""
    least, most = stats.binom.interval(0.999, len(hits), 0.95)
    counts = np.sum(hits, axis=0)
    print(f"{label}: {counts / len(hits)} of {len(hits)}")
    assert ((least <= counts) & (counts <= most)).all()


def right_censored(lifetimes, follow_up):
    is_seen = lifetimes <= follow_up
    return pb.Censored(np.minimum(lifetimes, follow_up), np.where(is_seen, lifetimes, math.inf))


def test_coverage_with_censoring():
    rng, wald, profile = np.random.default_rng(1), [], []
    for repeat in range(500):
        data = right_censored(10 * rng.weibull(1.5, 100), rng.uniform(0, 25, 100))
        result = pb.fit(d.weibull_min, data)
        wald.append(covers(result.conf_int(), [1.5, 10]))
        if repeat < 200:
            profile.append(covers(result.conf_int("c", method="profile"), 1.5))
    assert_rate("Censored, Wald", wald)
    assert_rate("Censored, profile", profile)


def test_coverage_with_sampling_weights():
    rng, hits, as_counts = np.random.default_rng(2), [], []
    for repeat in range(500):
        population = rng.normal(5, 2, 4000)
        chance = 0.05 + 0.15 * special.expit(population - 5)  # high values are oversampled
        is_drawn = rng.random(4000) < chance
        x, weights = population[is_drawn], 1 / chance[is_drawn]
        result = pb.fit(d.norm, x, weights=weights, weight_kind="sampling")
        hits.append(covers(result.conf_int(), [5, 2]))
        if repeat < 50:
            as_counts.append(covers(pb.fit(d.norm, x, weights=weights).conf_int(), [5, 2]))
    assert_rate("Sampling weights", hits)
    assert np.mean(as_counts) < 0.7


def test_coverage_of_the_sandwich_where_the_variance_is_wrong():
    rng, hits = np.random.default_rng(3), []
    for _ in range(500):
        design = np.column_stack([np.ones(400), rng.uniform(-2, 2, 400)])
        y = design @ [1, 2] + rng.normal(size=400) * (1 + design[:, 1] ** 2)
        result = pb.fit(regression, {"y": y, "X": design}, cov="sandwich")
        hits.append(covers(result.conf_int(), [1, 2]))
    assert_rate("Sandwich", hits)


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(math.log(low), math.log(high), size))


def size_and_unit(rng):
    return int(log_uniform(rng, 15, 3000)), log_uniform(rng, 1e-9, 1e9)


# Each of these draws a problem that has a regular maximum: the model, data, options and truth.


def weighted_normal(rng, n, unit):
    loc = unit * rng.choice([-1, 0, 1]) * log_uniform(rng, 1e-3, 1e6)
    weights = rng.uniform(1, 3, n) * log_uniform(rng, 1e-9, 1e9)
    options = {"weights": weights, "weight_kind": "sampling"}
    return d.norm, rng.normal(loc, unit, n), options, [loc, unit]


def gamma(rng, n, unit):
    a = log_uniform(rng, 0.1, 1e4)
    return d.gamma, rng.gamma(a, unit, n), {}, [a, unit]


def censored_weibull(rng, n, unit):
    c = log_uniform(rng, 0.4, 20)
    lifetimes, follow_up = unit * rng.weibull(c, (2, n))
    return d.weibull_min, right_censored(lifetimes, 1.2 * follow_up), {}, [c, unit]


def extremes(rng, n, unit):
    truth = [rng.uniform(-0.5, 0.2), unit * log_uniform(rng, 0.1, 1e4), unit]
    return d.genextreme, stats.genextreme.rvs(*truth, size=n + 40, random_state=rng), {}, truth


def calendar_polynomial(rng, n, unit):
    years, degree = rng.uniform(1980, 2020, n), rng.integers(1, 4)
    design = np.vander(years, degree + 1) * unit
    beta = rng.normal(size=degree + 1) / design.max(axis=0)
    return regression, {"y": design @ beta + rng.normal(size=n), "X": design}, {}, beta


@pb.likelihood(beta=pb.real(shape="X.1"))
def logistic(y, X, beta):
    eta = 0.0
    for j in range(len(beta)):
        eta += X[j] * beta[j]
    return y * eta - np.logaddexp(0.0, eta)


def classes(rng, n, unit):
    n, width = n + 100, rng.integers(2, 7)
    design = np.column_stack([np.ones(n), rng.normal(size=(n, width - 1))])
    beta, units = rng.uniform(-0.7, 0.7, width), unit * log_uniform(rng, 1e-3, 1e3, width)
    y = 1.0 * (rng.random(n) < special.expit(design @ beta))
    return logistic, {"y": y, "X": design * units}, {}, beta / units


@pb.likelihood(
    once=lambda signal, background: -(signal + background),
    signal=pb.positive(),
    background=pb.positive(),
    life=pb.positive(),
)
def decays(t, window, signal, background, life):
    peak = math.exp(-t / life) / (-life * math.expm1(-window / life))
    return math.log(signal * peak + background / window)


def extended(rng, n, unit):
    signal, background = (n + 200) * rng.uniform(0.5, 1, 2)
    peak = stats.truncexpon.rvs(10, scale=unit, size=rng.poisson(signal), random_state=rng)
    t = np.append(peak, rng.uniform(0, 10 * unit, rng.poisson(background)))
    options = {"start": {"life": unit * log_uniform(rng, 0.2, 5)}}
    return decays, {"t": t, "window": 10 * unit}, options, [signal, background, unit]


def counts(rng, n, unit):
    mean = log_uniform(rng, 1, 1e6)
    values, repeats = np.unique(rng.poisson(mean, n), return_counts=True)
    return d.poisson, values, {"weights": repeats}, [mean]


PROBLEMS = [
    weighted_normal,
    gamma,
    censored_weibull,
    extremes,
    calendar_polynomial,
    classes,
    extended,
    counts,
]


@pytest.mark.parametrize("seed", [1, 37, 82, 222])
def test_yields_that_start_far_too_low_do_not_spoil_the_shape_estimates(seed):
    """With steps of any length, these ended with no signal, on a ridge or on a spurious peak."""
    rng = np.random.default_rng(seed)
    model, data, options, truth = extended(rng, *size_and_unit(rng))
    start = dict(zip(["signal", "background", "life"], truth, strict=True))
    expected = pb.fit(model, data, start=start).params
    assert pb.fit(model, data, **options).params == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("draw", PROBLEMS)
def test_a_thousand_regular_fits_raise_no_problem(draw):
    rng, misses = np.random.default_rng(PROBLEMS.index(draw)), []
    for _ in range(1000 // len(PROBLEMS)):
        model, data, options, truth = draw(rng, *size_and_unit(rng))
        result = pb.fit(model, data, **options)
        assert result.converged and result.problems == ()
        estimates, errors = (
            np.hstack([part[name] for name in result.stderr])
            for part in (result.params, result.stderr)
        )
        misses.extend(np.abs(estimates - truth) / errors)
    # The estimates must also be as near the truth as their errors say.
    assert np.median(misses) == pytest.approx(stats.halfnorm.median(), abs=0.25)
    assert np.max(misses) < 8
