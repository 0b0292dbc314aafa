"""The fast paths end where the full search does, or leave the fit to it."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probad as pb
from probad.backends.cpu.rows import CpuRowSum
from probad.inference import optimum
from probad.inference.search import warm_start
from probad.inference.search.maximizer import Maximizer
from probad.modeling.density import Density

rng = np.random.default_rng(0)
MANY = 100_000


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
    fast = method("gamma", x, weights=weights, **options)
    assert n < MANY or 0 < passes.count(n) <= 4
    monkeypatch.setattr(optimum, "fast_path", lambda *_: None)
    full = method("gamma", x, weights=weights, **options)
    assert_allclose(fast.summary().iloc[:, 0], full.summary().iloc[:, 0], rtol=1e-10)
    assert_allclose(fast.cov, full.cov, rtol=1e-6)


@pb.likelihood(mean=pb.real(shape=2))
def two_groups(y, group, mean):
    return -0.5 * (y - mean[group]) ** 2


def test_a_parameter_that_depends_on_one_row_among_many():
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


def test_a_signal_too_weak_for_a_subsample():
    random = np.random.default_rng(5)
    t = random.uniform(0, 20, 60_000)
    y = 0.04 * np.sin(3 * t) + random.normal(size=t.size)
    result = pb.fit(wave, {"y": y, "t": t}, start={"frequency": 3.0, "height": 0.04})
    assert abs(result.params["frequency"] - 3) < 3 * result.stderr["frequency"]
    assert result.loglik >= -0.5 * ((y - 0.04 * np.sin(3 * t)) ** 2).sum()


def test_a_subsamples_maximum_may_be_infeasible_for_the_other_rows():
    def above_threshold(x, threshold, a, scale):
        if x <= threshold:
            raise ValueError("below the threshold")
        return pb.distributions.gamma.logpdf(x, a, threshold, scale)

    x = 5 + np.random.default_rng(16).gamma(4, size=60_000)
    assert pb.fit(above_threshold, x, start={"threshold": 4.9, "a": 4.0, "scale": 1.0}).converged


def test_a_small_fit_needs_only_the_compiled_search(monkeypatch):
    monkeypatch.delattr(Maximizer, "maximize")
    x = np.random.default_rng(1).gamma(3, 2, 300)
    assert pb.fit("gamma", x, start={"a": 2.0, "scale": 3.0}).converged


@pytest.mark.parametrize(
    ("owner", "name", "n"), [(warm_start, "pointer_kernel", 300), (Density, "subsample", MANY)]
)
def test_a_broken_fast_path_is_not_hidden(monkeypatch, owner, name, n):
    def broken(*_):
        raise IndexError("a fault of the fast path")

    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(IndexError, match="a fault of the fast path"):
        pb.fit("norm", np.random.default_rng(1).normal(size=n))
