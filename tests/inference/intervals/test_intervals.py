"""Wald and profile intervals, and derived quantities, against closed forms and SciPy."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats

import probad as pb
from probad import distributions as d
from probad.inference.intervals.confint import profile_curve
from tests.inference.small_models import X, categorical, doubtful, regression

Z = stats.norm.isf(0.025)
DROP = Z**2 / 2
N, MEAN, SD = X.size, X.mean(), X.std()


def crossings(drop, low, middle, high):
    return [
        optimize.brentq(lambda t: drop(t) - DROP, *ends, xtol=1e-300)
        for ends in ((low, middle), (middle, high))
    ]


def profile(result, name):
    return result.conf_int(name, method="profile").to_numpy()[0].tolist()


def ends(quantity):
    return [quantity.lower, quantity.upper]


@pytest.fixture(scope="module")
def normal():
    return pb.fit(d.norm, X)


def shares(counts, fit=pb.fit):
    return fit(categorical, {"k": np.arange(len(counts)), "K": len(counts)}, weights=counts)


def binomial_ends(k, n):
    def drop(p):
        return stats.binom.logpmf(k, n, k / n) - stats.binom.logpmf(k, n, p)

    return crossings(drop, 1e-12, k / n, 1 - 1e-12)


def test_wald_is_taken_on_the_unconstrained_scale(normal):
    table = normal.conf_int(level=0.9)
    z = stats.norm.isf(0.05) * np.array([-1, 1])
    assert (list(table.index), list(table.columns)) == (["loc", "scale"], ["lower", "upper"])
    assert table.loc["loc"].tolist() == approx(MEAN + z * SD / math.sqrt(N))
    assert table.loc["scale"].tolist() == approx(SD * np.exp(z / math.sqrt(2 * N)))
    counts = np.array([5, 9, 2, 3])
    p = counts / 19
    logits = special.logit(p)[:, None] + np.outer((19 * p * (1 - p)) ** -0.5, [-Z, Z])
    assert shares(counts).conf_int().to_numpy() == approx(special.expit(logits))


@pytest.mark.parametrize("side", [-1, 1])
def test_wald_stays_in_proportion_beside_a_bound(side):
    limit = MEAN + side * 1e-3
    result = pb.fit(d.norm, X, bounds={"loc": (limit, None) if side < 0 else (None, limit)})
    near, far = result.conf_int("loc").to_numpy()[0, ::-side]
    assert near == approx(limit)
    assert far == approx(MEAN - side * math.expm1(Z) * SD / math.sqrt(N))
    assert profile(result, "loc")[side > 0] == limit


def test_names():
    rng = np.random.default_rng(0)
    result = pb.fit(regression, {"y": rng.normal(size=9), "X": rng.normal(size=(9, 3))})
    whole = result.conf_int()
    assert list(whole.index) == ["beta[0]", "beta[1]", "beta[2]"]
    assert result.conf_int("beta").equals(whole)
    assert result.conf_int(["beta[2]", "beta[0]"]).equals(whole.iloc[[2, 0]])
    assert result.conf_int(method="profile").to_numpy() == approx(whole.to_numpy(), rel=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": "scal"}, "'scal' is not among the fitted parameters: scale. Did you mean"),
        ({"names": 0.9}, "0.9 is not among"),
        ({"names": "loc"}, "loc is fixed"),
        ({"level": 95}, "between 0 and 1"),
        ({"level": math.nan}, "between 0 and 1"),
        ({"method": "minos"}, "'wald' or 'profile'"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        pb.fit(d.norm, X, fixed={"loc": 3}).conf_int(**options)


@pytest.mark.parametrize("unit", [1.0, 1e-12, 1e12])
def test_profiles_of_a_normal(unit):
    result = pb.fit(d.norm, unit * X)
    half = SD * math.sqrt(math.expm1(2 * DROP / N))
    scales = crossings(lambda s: N * (math.log(s / SD) + ((SD / s) ** 2 - 1) / 2), 0.1, SD, 10)
    found = result.conf_int(method="profile").to_numpy() / unit
    assert found == approx(np.array([[MEAN - half, MEAN + half], scales]), rel=1e-7)


def test_a_profile_includes_the_prior():
    result = pb.fit(d.norm, X, fixed={"scale": 2}, prior={"loc": d.norm(0, 1)})
    precision = N / 4 + 1
    expected = X.sum() / 4 / precision + np.array([-Z, Z]) / math.sqrt(precision)
    assert profile(result, "loc") == approx(expected, rel=1e-7)


def test_profiles_of_a_simplex():
    counts = [5, 9, 1, 3]
    found = shares(counts).conf_int(method="profile").to_numpy()
    assert found == approx(np.array([binomial_ends(k, 18) for k in counts]), rel=1e-6)


def test_profiles_of_a_simplex_at_its_edge():
    result = shares([5, 0, 7], doubtful)
    assert profile(result, "p[1]") == approx([0, -math.expm1(-DROP / 12)], rel=1e-6, abs=0)
    assert profile(result, "p[2]") == approx(binomial_ends(7, 12), rel=1e-6)
    assert math.isnan(result.derived(lambda p: p[0] + p[1]).stderr)


def test_a_cholesky_factor_has_rows_only_for_what_varies():
    @pb.likelihood(L=pb.cholesky_corr(2))
    def pair(x, y, L):
        return -0.5 * ((y - L[1, 0] * x) / L[1, 1]) ** 2 - math.log(L[1, 1])

    x, y = np.random.default_rng(2).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 30).T
    result = pb.fit(pair, {"x": x, "y": y})
    r, wald = result.params["L"][1, 0], result.conf_int()
    assert list(wald.index) == ["L[1,0]", "L[1,1]"]
    fisher = math.atanh(r) + np.array([-Z, Z]) * result.stderr["L"][1, 0] / (1 - r**2)
    assert wald.loc["L[1,0]"].tolist() == approx(np.tanh(fisher))

    def loglik(rho):
        return stats.norm.logpdf(y, rho * x, math.sqrt(1 - rho**2)).sum()

    expected = np.array(crossings(lambda rho: loglik(r) - loglik(rho), 0, r, 0.99))
    assert profile(result, "L[1, 0]") == approx(expected, rel=1e-6)
    assert profile(result, "L[1,1]") == approx(np.sqrt(1 - expected[::-1] ** 2), rel=1e-6)


def test_profiles_stop_at_the_edge_of_the_support():
    result, widest = doubtful(d.uniform, X), np.ptp(X) * math.exp(DROP / N)
    assert profile(result, "loc") == approx([X.max() - widest, X.min()], rel=1e-7)
    assert profile(result, "scale") == approx([np.ptp(X), widest], rel=1e-7)


def test_a_peak_at_a_kink_has_a_profile():
    def absolute(x, m):
        return -abs(x - m)

    x = X[:11]
    least = np.abs(x - np.median(x)).sum()
    expected = crossings(lambda m: np.abs(x - m).sum() - least, -9, np.median(x), 9)
    assert profile(doubtful(absolute, x, start={"m": 0.0}), "m") == approx(expected, rel=1e-6)


def two_peaks(a, height):
    return math.log(math.exp(-0.5 * a**2) + height * math.exp(-2 * (a - 3) ** 2))


def test_a_higher_maximum_is_reported(monkeypatch):
    monkeypatch.setattr("probad.inference.optimum.is_worth_slicing", lambda *_: False)
    result = pb.fit(two_peaks, start={"a": 0.0}, fixed={"height": 20.0})
    with pytest.warns(pb.ProbadWarning, match="profile of a is higher at .* only a local maximum"):
        assert profile(result, "a") == approx([-Z, math.nan], nan_ok=True)


def test_a_profile_that_cannot_be_followed_is_reported():
    def opens(a, b):  # there is no maximum in b from a = 1 on
        return -0.5 * a**2 - (1 - a) * b**2

    result = pb.fit(opens, start={"a": 0.1, "b": 0.1})
    with pytest.warns(pb.ProbadWarning, match="profile of a has not dropped enough"):
        assert profile(result, "a") == approx([-Z, math.nan], nan_ok=True)


def saturating(b, depth):
    return -math.log1p(math.exp(-b)) * depth


def test_a_profile_that_levels_off_has_no_end():
    def bump(a, depth):
        return -depth * a**2 / (1 + a**2)

    assert profile(pb.fit(bump, start={"a": 0.2}, fixed={"depth": 1.9}), "a") == [-np.inf, np.inf]
    reach = math.sqrt(DROP / (1.93 - DROP))
    found = profile(pb.fit(bump, start={"a": 0.2}, fixed={"depth": 1.93}), "a")
    assert found == approx([-reach, reach], rel=1e-5)


def test_functions_of_a_diverged_estimate_have_one_sided_intervals():
    result = doubtful(saturating, start={"b": 0.0}, fixed={"depth": 5.0})
    odds = math.expm1(DROP / 5)
    assert profile(result, "b") == approx([-math.log(odds), math.inf], rel=1e-6)
    table = result.derived(
        lambda b: (math.exp(-b), 1 / (1 + math.exp(-b)), math.exp(b)), method="profile"
    )
    assert table.stderr.isna().all()
    expected = [[0, odds], [1 / (1 + odds), 1], [1 / odds, math.inf]]
    assert table[["lower", "upper"]].to_numpy() == approx(np.array(expected), rel=1e-6)


def test_profile_curve(normal):
    values, drops = profile_curve(normal._optimum, "loc")
    assert len(values) == 41
    assert (np.diff(values) > 0).all()
    assert drops == approx(N / 2 * np.log1p(((values - MEAN) / SD) ** 2), abs=1e-9)
    assert drops[[0, -1]] == approx(stats.chi2.isf(0.01, 1) / 2)
    diverged = doubtful(saturating, start={"b": 0.0}, fixed={"depth": 5.0})
    values, drops = profile_curve(diverged._optimum, "b")
    assert drops == approx(5 * np.log1p(np.exp(-values)), abs=1e-9)
    assert 1e-3 < drops.min() < 0.01


def test_the_delta_method(normal):
    ratio = normal.derived(lambda scale, loc, shift=1.0: (loc - shift) / scale, level=0.9)
    estimate = (MEAN - 1) / SD
    error = math.sqrt((1 + estimate**2 / 2) / N)
    reach = stats.norm.isf(0.05) * error
    assert list(ratio.index) == ["estimate", "stderr", "lower", "upper"]
    assert ratio.tolist() == approx([estimate, error, estimate - reach, estimate + reach])


def test_derived_arrays_and_fixed_parameters():
    result, grid = pb.fit(d.norm, X, fixed={"scale": 2}), np.arange(6.0).reshape(2, 3)
    for method in ("wald", "profile"):
        table = result.derived(lambda loc, scale: scale + loc * grid, method=method)
        assert table.estimate.unstack().to_numpy() == approx(2 + MEAN * grid)
        assert table.stderr.tolist() == approx(grid.ravel() * 2 / math.sqrt(N))
        assert table.upper.tolist() == approx((table.estimate + Z * table.stderr).tolist())
        assert result.derived(lambda scale: scale, method=method).tolist() == [2, 0, 2, 2]
    with pytest.raises(ValueError, match=r"names 'lok', which is not among .* Did you mean 'loc'"):
        result.derived(lambda lok: lok)
    with pytest.raises(TypeError, match="needs a function"):
        result.derived("loc")


def test_a_derived_profile_keeps_the_digits_of_a_far_tail(normal):
    def drop(z):
        def loss(log_scale):
            scale = math.exp(log_scale)
            return -stats.norm.logpdf(X, 12 - z * scale, scale).sum()

        return optimize.minimize_scalar(loss, (0, 1), tol=1e-10).fun + normal.loglik

    expected = stats.norm.sf(crossings(drop, 2, (12 - MEAN) / SD, 20))[::-1]
    tail = normal.derived(lambda loc, scale: d.norm.sf(12.0, loc, scale), method="profile")
    assert ends(tail) == approx(expected, rel=1e-5, abs=0)


def test_the_profile_of_a_ratio_is_fiellers_interval():
    rng = np.random.default_rng(4)
    design = rng.normal(size=(20, 2)) + 1
    y = design @ [2, 0.6] + rng.normal(size=20)
    (a, b), cov = np.linalg.lstsq(design, y)[0], np.linalg.inv(design.T @ design)
    form = np.outer([a, b], [a, b]) - Z**2 * cov
    expected = np.sort(np.roots([form[1, 1], -2 * form[0, 1], form[0, 0]]))
    result = pb.fit(regression, {"y": y, "X": design})
    ratio = result.derived(lambda beta: beta[0] / beta[1], method="profile")
    assert ends(ratio) == approx(expected, rel=1e-6)


def test_a_derived_profile_stops_where_its_range_does(normal):
    square = normal.derived(lambda loc: (loc - 3) ** 2, method="profile")
    assert ends(square) == approx([0, (profile(normal, "loc")[1] - 3) ** 2], rel=1e-6)


def test_a_function_of_an_entry_at_its_bound_has_no_error():
    result = doubtful(d.norm, X - 9, bounds={"loc": (0, None)})
    table = result.derived(lambda loc, scale: (scale + loc**2, 2 * scale))
    assert table.stderr.tolist() == approx([math.nan, 2 * result.stderr["scale"]], nan_ok=True)


def test_only_what_is_constant_along_a_ridge_has_an_error():
    result = doubtful(regression, {"y": X, "X": np.ones((N, 2))})
    table = result.derived(lambda beta: (beta[0] + beta[1], beta[0] * beta[1], beta[0]))
    assert table.stderr.tolist() == approx([N**-0.5, math.nan, math.nan], nan_ok=True)
