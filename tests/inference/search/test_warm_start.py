"""The quick ways to a summit end where the full search does, or leave the fit to it."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der, rosen_hess

import probad as pb
from probad.backends.cpu.rows import CpuRowSum
from probad.inference import optimum
from probad.optim import damped

rng = np.random.default_rng(0)
MANY = 100_000


def climb(derivatives, start, lower, upper, most=100):
    """In plain Python. Returns the outcome and the trial points."""
    state, points = damped.first_state(*np.array([start, lower, upper], float), 2.0), []
    while state[damped.OUTCOME] == damped.GOING and len(points) < most:
        points.append(state[damped.TRIAL :][: len(start)].copy())
        state[damped.TRIAL_VALUE], gradient, hessian = derivatives(points[-1])
        with np.errstate(all="ignore"):
            damped.advance(state, gradient, hessian.ravel())
    return state[damped.OUTCOME], np.array([*points, state[damped.TRIAL :][: len(start)]])


@pytest.mark.parametrize(
    ("lower", "upper"),
    [(-math.inf, math.inf), (0, math.inf), (-math.inf, 3), (0, 3), (-1e10, 1e10)],
)
def test_damped_steps_stay_within_limits(lower, upper):
    def valley(x):
        return -rosen(x), -rosen_der(x), -rosen_hess(x)

    outcome, points = climb(valley, [0.2, 2.5, 0.5], [lower] * 3, [upper] * 3)
    assert outcome == damped.CONVERGED and lower < points.min() and points.max() < upper
    assert_allclose(points[-1], 1, rtol=1e-11)


@pytest.mark.parametrize(
    "derivatives",
    [
        lambda x: (-math.exp(-x[0]), np.exp(-x), -np.exp(-x)),  # a supremum at infinity
        lambda x: (-((x[0] - 1) ** 4), -4 * (x - 1) ** 3, -12 * (x - 1) ** 2),  # no curvature
        lambda x: (x[0] ** 2, 2 * x, np.array([2.0])),  # it starts at a minimum
        lambda x: (math.nan, x, x),
    ],
)
def test_damped_steps_vouch_only_for_a_strict_maximum(derivatives):
    assert climb(derivatives, [0.0], [-math.inf], [math.inf], most=30)[0] != damped.CONVERGED


@pytest.fixture
def passes(monkeypatch):
    """The number of rows in each pass for a Hessian."""
    sizes, hessian = [], CpuRowSum.hessian
    monkeypatch.setattr(CpuRowSum, "hessian", lambda s, x: sizes.append(s.n_rows) or hessian(s, x))
    return sizes


@pytest.mark.parametrize("n", [300, MANY])
@pytest.mark.parametrize("method", [pb.fit, pb.laplace])
def test_the_same_answer_as_the_full_search(monkeypatch, passes, method, n):
    x, weights = np.sort(rng.gamma(3, 2, n)), rng.integers(3, size=n)
    options = {"start": {"a": 1.0, "scale": 9.0}, "prior": {"a": pb.distributions.expon()}}
    quick = method("gamma", x, weights=weights, **options)
    assert n < MANY or 0 < passes.count(n) <= 4
    monkeypatch.setattr(optimum, "summit", lambda *_: None)
    full = method("gamma", x, weights=weights, **options)
    assert_allclose(quick.summary().iloc[:, 0], full.summary().iloc[:, 0], rtol=1e-10)
    assert_allclose(quick.cov, full.cov, rtol=1e-6)


@pb.likelihood(mean=pb.real(shape=2))
def two_groups(y, group, mean):
    return -0.5 * (y - mean[group]) ** 2


def test_what_only_one_row_among_many_can_tell():
    y, group = rng.normal(size=MANY), np.zeros(MANY, int)
    group[777] = 1
    result = pb.fit(two_groups, {"y": y, "group": group})
    assert_allclose(result.params["mean"], [y[group == 0].mean(), y[777]], rtol=1e-9)
    assert_allclose(result.stderr["mean"], [(MANY - 1) ** -0.5, 1], rtol=1e-9)
    group[50_001:] = 2
    with pytest.raises(IndexError, match="row 50001 of the data"):
        pb.fit(two_groups, {"y": y, "group": group})


def wave(y, t, frequency, height):
    return -0.5 * (y - height * math.sin(frequency * t)) ** 2


def test_a_signal_too_weak_for_a_part_of_the_rows():
    random = np.random.default_rng(5)
    t = random.uniform(0, 20, 60_000)
    y = 0.04 * np.sin(3 * t) + random.normal(size=t.size)
    result = pb.fit(wave, {"y": y, "t": t}, start={"frequency": 3.0, "height": 0.04})
    assert abs(result.params["frequency"] - 3) < 3 * result.stderr["frequency"]
    assert result.loglik >= -0.5 * ((y - 0.04 * np.sin(3 * t)) ** 2).sum()


def test_a_row_that_was_left_out_may_refuse_the_rough_maximum():
    def above_threshold(x, threshold, a, scale):
        if x <= threshold:
            raise ValueError("below the threshold")
        return pb.distributions.gamma.logpdf(x, a, threshold, scale)

    x = 5 + np.random.default_rng(16).gamma(4, size=60_000)
    assert pb.fit(above_threshold, x, start={"threshold": 4.9, "a": 4.0, "scale": 1.0}).converged
