"""Fits with closed-form answers."""

import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probad as pb
from probad import distributions as d

X = np.random.default_rng(0).gamma(4.0, 2.0, 200)
START = {"mu": 0.0, "sigma": 1.0}


def normal(x, mu, sigma):
    return -0.5 * ((x - mu) / sigma) ** 2 - math.log(sigma * math.sqrt(2 * math.pi))


def assert_fits_normal(result, x):
    mu, sigma = result.params.values()
    assert result.converged and result.problems == ()
    assert_allclose([mu, sigma], [x.mean(), x.std()], rtol=0, atol=1e-9 * x.std())
    assert_allclose(list(result.stderr.values()), x.std() / np.sqrt([len(x), 2 * len(x)]), 1e-6)
    assert_allclose(result.loglik, stats.norm.logpdf(x, mu, sigma).sum(), rtol=1e-11)


@pytest.mark.parametrize(
    "bounds",
    [
        None,
        {"sigma": (0, None)},
        {"mu": (None, 50), "sigma": (0, 100)},
        {"mu": (-1e12, 1e12), "sigma": (0, 1e12)},
        {"mu": (-1, X.mean() + 1e-4)},
    ],
)
def test_bounds_that_contain_the_optimum_change_nothing(bounds):
    assert_fits_normal(pb.fit(normal, X, start=START, bounds=bounds), X)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_start_in_the_wrong_units_still_converges(unit):
    model = pb.likelihood(mu=pb.real(), sigma=pb.positive())(normal)
    assert_fits_normal(pb.fit(model, X * unit), X * unit)


@pytest.mark.parametrize("model", [d.norm, "norm", stats.norm])
def test_a_family_can_be_named_in_three_ways(model):
    assert_fits_normal(pb.fit(model, X), X)


def test_an_estimate_of_zero_raises_no_problem():
    centred = X - X.mean()
    assert_fits_normal(pb.fit(d.norm, centred), centred)


@pytest.mark.parametrize("family", [d.lognorm, d.gamma, d.weibull_min, d.genextreme])
def test_families_reach_scipys_optimum_in_any_units(family):
    theirs = getattr(stats, family.name)
    fixed = {f"f{name}": value for name, value in family._definition.default_fixed.items()}
    result = pb.fit(family, X)
    assert_allclose(list(result.params.values()), theirs.fit(X, **fixed), rtol=1e-4, atol=1e-4)
    assert_allclose(result.loglik, theirs.logpdf(X, **result.params).sum(), rtol=1e-12)
    assert_allclose(result.distribution.logpdf(X).sum(), result.loglik, rtol=1e-12)
    for unit in (1e-30, 1e30):
        scaled = pb.fit(family, X * unit)
        assert_allclose(scaled.params["scale"], result.params["scale"] * unit, rtol=1e-9)
        assert_allclose(scaled.stderr["scale"], result.stderr["scale"] * unit, rtol=1e-6)


def test_a_fixed_parameter_keeps_its_value_and_has_no_error():
    result = pb.fit(normal, X, start=START, fixed={"mu": 7})
    sigma = np.sqrt(np.mean((X - 7) ** 2))
    assert result.params == pytest.approx({"mu": 7, "sigma": sigma}, rel=1e-10)
    assert result.stderr == pytest.approx({"sigma": sigma / np.sqrt(2 * len(X))}, rel=1e-6)


def test_with_everything_fixed_the_likelihood_is_evaluated():
    result = pb.fit(d.norm, X, fixed={"loc": 7, "scale": 3})
    assert_allclose(result.loglik, stats.norm.logpdf(X, 7, 3).sum(), rtol=1e-13)
    assert (result.converged, result.stderr, result.cov.shape) == (True, {}, (0, 0))
    assert result.aic == -2 * result.loglik


def test_a_parameter_fixed_by_default_can_be_changed_or_freed():
    moved = pb.fit(d.lognorm, X + 100, fixed={"loc": 100})
    assert_allclose(moved.params["s"], np.log(X).std(), rtol=1e-9)
    freed = pb.fit(d.lognorm, X + 100, free="loc")
    assert list(freed.stderr) == ["s", "loc", "scale"]
    theirs = stats.lognorm.fit(X + 100)
    assert_allclose(list(freed.params.values()), theirs, rtol=1e-4)


def test_a_familys_start_is_moved_within_the_bounds():
    free = pb.fit(d.gamma, X)
    a = free.params["a"]
    for bounds in [(a - 1e-3, None), (None, a + 1e-3)]:
        assert pb.fit(d.gamma, X, bounds={"a": bounds}).params == pytest.approx(free.params)


def test_weights_count_as_repeated_rows():
    counts = np.random.default_rng(1).integers(0, 4, len(X))
    result = pb.fit(normal, X, start=START, weights=counts)
    assert_fits_normal(result, np.repeat(X, counts))
    assert result.nobs == counts.sum()


def test_a_row_without_weight_may_be_outside_the_support():
    result = pb.fit(d.lognorm, [-1.0, *X], weights=[0, *np.ones(len(X))])
    assert_allclose(result.params["s"], np.log(X).std(), rtol=1e-9)


def test_once_is_added_a_single_time_and_may_have_parameters_of_its_own():
    def counts(control, total, seen=50):
        return seen * math.log(control) - control - total

    @pb.likelihood(once=counts, control=pb.positive(), rate=pb.positive(), total=pb.positive())
    def events(x, total, rate):
        return math.log(total * rate) - rate * x

    n, rate = len(X), 1 / X.mean()
    result = pb.fit(events, X)
    assert result.params == pytest.approx({"total": n, "rate": rate, "control": 50}, rel=1e-10)
    errors = {"total": n**0.5, "rate": rate / n**0.5, "control": 50**0.5}
    assert result.stderr == pytest.approx(errors, rel=1e-6)
    assert_allclose(result.loglik, n * (math.log(n * rate) - 2) + 50 * (math.log(50) - 1))


def test_a_matrix_parameter_with_integer_codes_and_a_shared_array():
    @pb.likelihood(mean=pb.real(shape=("sd", "K")))
    def cells(y, site, kind, sd, mean):
        return -0.5 * ((y - mean[site, kind]) / sd[site]) ** 2

    site, kind, sd = np.arange(60) % 2, np.arange(60) % 3, np.array([1.0, 5.0])
    data = {"y": X[:60], "site": site, "kind": kind, "sd": pb.shared(sd), "K": 3}
    result = pb.fit(cells, data)
    means = [[X[:60][(site == i) & (kind == j)].mean() for j in range(3)] for i in range(2)]
    assert_allclose(result.params["mean"], means, rtol=1e-12)
    assert_allclose(result.stderr["mean"], np.outer(sd, np.ones(3)) / np.sqrt(10), rtol=1e-12)
    assert list(result.cov.index[2:4]) == ["mean[0,2]", "mean[1,0]"]
    with pytest.raises(IndexError, match="row 1 "):
        pb.fit(cells, {**data, "site": site + 1})


def test_regression_on_raw_nearly_collinear_covariates():
    def trend(y, year, a, b, c, sd=2.0):
        return -0.5 * ((y - a - b * year - c * year * year) / sd) ** 2

    year = np.linspace(1950, 2020, len(X))
    result = pb.fit(trend, {"y": X, "year": year}, start={"a": 0, "b": 0, "c": 0})
    inverse = np.linalg.pinv(np.vander(year / 2048, 3, increasing=True)) / [[1], [2048], [2048**2]]
    assert_allclose(list(result.params.values()), inverse @ X, rtol=1e-8)
    assert_allclose(result.cov, 4 * inverse @ inverse.T, rtol=1e-5)


def test_a_function_without_data_has_no_rows():
    result = pb.fit(normal, start={"mu": 0}, fixed={"x": 3, "sigma": 2})
    assert (result.params["mu"], result.stderr["mu"]) == pytest.approx((3, 2))
    assert (result.nobs, result.bic, result.distribution) == (None, None, None)


def test_threads_do_not_change_a_single_bit():
    x = np.random.default_rng(2).gamma(4.0, 2.0, 100_000)
    one, many = (pb.fit(d.gamma, x, threads=threads) for threads in (1, 3))
    assert (one.params, one.loglik) == (many.params, many.loglik)
    assert_array_equal(one.cov, many.cov)


def test_a_memory_map_is_fitted_in_place(tmp_path):
    rows = 2_000_000
    np.save(tmp_path / "x.npy", np.random.default_rng(3).lognormal(size=rows))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    pb.fit(d.lognorm, x[:100], weights=x[:100])  # compiling takes memory of its own
    tracemalloc.start()
    try:
        result = pb.fit(d.lognorm, x, weights=x)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < rows  # under a byte for each row
    assert_allclose(np.log(result.params["scale"]), np.average(np.log(x), weights=x), rtol=1e-10)


def test_a_fit_imports_neither_jax_nor_pandas():
    script = (
        "import sys, probad; print(probad.fit('norm', [1.0, 2.0, 4.0]));"
        "assert not {'jax', 'pandas', 'scipy.stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
