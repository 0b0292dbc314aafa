"""Fits that must report a problem, and difficult ones that must not."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d
from probad import special
from probad.backends.cpu.rows import CpuRowSum
from tests.marks import slow_except

X = np.random.default_rng(0).normal(5.0, 2.0, 51)


def flagged(*args, **kwargs):
    """A fit that has to warn, and the parameters of each of its problems by code."""
    with pytest.warns(pb.ProbadWarning) as caught:
        result = pb.fit(*args, **kwargs)
    assert [(str(w.message), w.filename) for w in caught] == [
        (problem.message, __file__) for problem in result.problems
    ]
    problems = {problem.code: set(problem.parameters) for problem in result.problems}
    assert result.converged == (problems.keys() == {"at_bound"})
    assert ("NOT CONVERGED" in repr(result)) != result.converged
    withheld = set(result.cov.index[np.isnan(np.diag(result.cov))])
    is_total = problems.keys() & {"unbounded", "not_converged"}
    assert withheld == (set(result.cov.index) if is_total else set().union(*problems.values()))
    return result, problems


def product(x, a, b, sigma):
    return -0.5 * ((x - a * b) / sigma) ** 2 - math.log(sigma)


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
@pytest.mark.parametrize("a", [1, -30, 0])
def test_redundant_parameters(unit, a):
    result, problems = flagged(product, X * unit, start={"a": a * unit, "b": 2, "sigma": unit})
    assert problems == {"not_identified": {"a", "b"}}
    assert_allclose(result.stderr["sigma"], unit * X.std() / math.sqrt(2 * len(X)), rtol=1e-6)


def test_a_parameter_without_effect():
    _, problems = flagged(product, X, start={"a": 1, "sigma": 1}, fixed={"b": 0})
    assert problems == {"not_identified": {"a"}}


@pytest.mark.parametrize("start", [0.1, 1, 30])
def test_two_variances_of_which_only_the_sum_is_identified(start):
    @pb.likelihood(mu=pb.real(), s=pb.positive(), t=pb.positive())
    def summed(x, mu, s, t):
        return d.norm.logpdf(x, mu, math.sqrt(s * s + t * t))

    result, problems = flagged(summed, X, start={"s": start, "t": 1.5 * start})
    assert problems == {"not_identified": {"s", "t"}}
    assert_allclose(result.stderr["mu"], X.std() / math.sqrt(len(X)), rtol=1e-6)


@pytest.mark.parametrize(
    ("bounds", "loc"), [((6, None), 6), ((None, 4), 4), ((6, 7), 6), ((-1, 0), 0)]
)
def test_an_optimum_beyond_a_bound(bounds, loc):
    result, problems = flagged(d.norm, X, bounds={"loc": bounds})
    assert problems == {"at_bound": {"loc"}}
    conditional = pb.fit(d.norm, X, fixed={"loc": loc})
    assert result.params == pytest.approx(conditional.params, rel=1e-9, abs=0)
    assert_allclose(result.stderr["scale"], conditional.stderr["scale"], rtol=1e-6)


def test_a_variance_component_of_zero():
    @pb.likelihood(mu=pb.real(), tau=pb.positive())
    def meta(y, error, mu, tau):
        return d.norm.logpdf(y, mu, math.sqrt(error**2 + tau**2))

    result, problems = flagged(meta, {"y": X, "error": 3.0})
    assert (problems, result.params["tau"]) == ({"at_bound": {"tau"}}, 0)
    assert_allclose(result.stderr["mu"], 3 / math.sqrt(len(X)), rtol=1e-6)


def test_an_absent_signal_leaves_its_position_unidentified():
    @pb.likelihood(share=pb.interval(0, 1), mu=pb.interval(4, 6))
    def bump(x, share, mu):
        return math.log(share * d.norm.pdf(x, mu, 0.5) + (1 - share) / 10)

    result, problems = flagged(bump, [0.1, 0.5, 1.2, 8.3, 9.1, 9.9])
    assert problems == {"at_bound": {"share"}, "not_identified": {"mu"}}
    assert_allclose(result.aic, 4 - 2 * result.loglik)


@pb.likelihood(beta=pb.real(shape="X.1"))
def logistic(y, X, beta):
    return special.log_expit((2 * y - 1) * (X @ beta))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_completely_separated_classes(unit):
    x = np.linspace(1, 4, 20)
    _, problems = flagged(logistic, {"y": x > 2.2, "X": np.c_[x**0, x * unit]})
    assert problems == {"no_finite_mle": {"beta[0]", "beta[1]"}}


@pytest.mark.parametrize(("pure", "named"), [([2], [2]), ([1, 3], [1, 3]), ([0], [0, 1, 2, 3])])
def test_groups_of_one_class(pure, named):
    random = np.random.default_rng(1)
    group, x = np.arange(200) % 4, random.normal(size=200)
    y = (random.logistic(size=200) < x) | np.isin(group, pure)
    design = np.c_[x**0, np.eye(4)[group, 1:], x]
    result, problems = flagged(logistic, {"y": y, "X": design})
    assert problems == {"no_finite_mle": {f"beta[{j}]" for j in named}}
    rows, mixed = ~np.isin(group, pure), np.delete(np.eye(4), pure, axis=1)
    limit = pb.fit(logistic, {"y": y[rows], "X": np.c_[mixed[group], x][rows]})
    assert_allclose(result.params["beta"][-1], limit.params["beta"][-1], rtol=1e-6)
    assert_allclose(result.stderr["beta"][-1], limit.stderr["beta"][-1], rtol=1e-6)


@pytest.mark.parametrize("effect", [0.0, 50.0])
def test_separation_even_from_where_the_slope_rounds_to_zero(effect):
    def naive(y, group, base, effect):
        eta = base + effect * group
        return y * eta - math.log1p(math.exp(eta))

    data = {"y": [0, 1, 0, 1, 1], "group": [0, 0, 0, 1, 1]}
    result, problems = flagged(naive, data, start={"base": 0, "effect": effect})
    assert problems == {"no_finite_mle": {"effect"}}
    assert "effect goes to inf" in result.problems[0].message


def test_collinear_columns():
    random = np.random.default_rng(2)
    u, v, w = random.normal(size=(3, 300))
    y = random.logistic(size=300) < u
    result, problems = flagged(logistic, {"y": y, "X": np.c_[u, v, 0.3 * u + 0.7 * v, w]})
    assert problems == {"not_identified": {"beta[0]", "beta[1]", "beta[2]"}}
    reduced = pb.fit(logistic, {"y": y, "X": np.c_[u, v, w]})
    assert_allclose(result.stderr["beta"][3], reduced.stderr["beta"][2], rtol=1e-6)


@pytest.mark.parametrize(("offset", "degree"), [(2000, 2), (2000, 3), (1.7e9, 1)])
def test_raw_and_nearly_collinear_columns_raise_no_problem(offset, degree):
    random = np.random.default_rng(3)
    t = random.integers(-20, 21, 500).astype(float)
    y = random.logistic(size=500) < 0.1 * t
    raw, centred = (
        pb.fit(logistic, {"y": y, "X": np.vander(t + shift, degree + 1)}) for shift in (offset, 0)
    )
    assert_allclose(raw.params["beta"][0], centred.params["beta"][0], rtol=1e-5)
    assert_allclose(raw.stderr["beta"][0], centred.stderr["beta"][0], rtol=1e-6)


def by_chance(k, n, p):
    return math.lgamma(k + n) - math.lgamma(n) + n * math.log(p) + k * math.log1p(-p)


def by_mean(k, n, mu):
    return by_chance(k, n, n / (n + mu))


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (pb.likelihood(n=pb.positive(start=2), p=pb.interval(0, 1))(by_chance), {"n", "p"}),
        (pb.likelihood(n=pb.positive(), mu=pb.positive())(by_mean), {"n"}),
    ],
)
def test_rounding_error_on_the_way_to_a_limiting_form(model, named):
    # Counts less variable than Poisson ones send n to infinity. About 1 search in 100 ends where
    # the cancelling terms of the gradient happen to give zero.
    rng = np.random.default_rng(0)
    for _ in range(150):
        _, problems = flagged(model, rng.binomial(8, 0.6, rng.integers(50, 500)))
        assert problems == {"no_finite_mle": named}


def test_a_limit_along_a_curved_valley():
    heavy = 20 + np.random.default_rng(4).gamma(0.7, size=200)
    _, problems = flagged(d.truncated(d.norm, lower=20), heavy)
    assert problems == {"no_finite_mle": {"loc", "scale"}}
    _, problems = flagged(d.lognorm, -heavy, free=["loc"])
    assert problems == {"no_finite_mle": {"s", "loc", "scale"}}
    _, problems = flagged(d.gamma, d.gamma.rvs(3, 1, 2, size=10, random_state=15), free=["loc"])
    assert problems == {"no_finite_mle": {"a", "loc", "scale"}}


@pytest.mark.parametrize("family", [d.norm, d.gamma, d.lognorm, d.weibull_min, d.genextreme])
@pytest.mark.parametrize("x", [[3.0], [3.0] * 10])
def test_data_without_spread(family, x):
    assert flagged(family, x)[1].keys() == {"unbounded"}


def test_a_width_that_vanishes_on_a_log_scale():
    def normal(x, mu, log_sigma):
        return -0.5 * ((x - mu) * math.exp(-log_sigma)) ** 2 - log_sigma

    _, problems = flagged(normal, [3.0] * 5, start={"mu": 3, "log_sigma": 0})
    assert problems == {"unbounded": {"log_sigma"}}


@pytest.mark.parametrize("family", [d.gamma, d.weibull_min])
def test_an_edge_of_the_support_that_meets_an_observation(family):
    x = 3 + np.random.default_rng(1).gamma(0.5, size=25)
    result, problems = flagged(family, x, free=["loc"])
    assert problems == {"unbounded": {"loc"}}
    assert f"loc goes to {x.min():.8g}" in result.problems[0].message


@pytest.mark.parametrize("unit", [1e160, 1e300, 1e-156])
@pytest.mark.parametrize("family", [d.norm, d.gamma])
def test_units_too_extreme_for_a_float(family, unit):
    result, problems = flagged(family, np.abs(X) * unit)
    assert problems.keys() == {"not_converged"}
    assert "Rescale the data" in result.problems[0].message
    assert np.isnan([result.stderr["scale"], result.aic]).all()


def test_units_too_extreme_for_a_start():
    with pytest.raises(pb.DataError, match="Rescale the data"):
        pb.fit(d.norm, X * 1e-200)


def test_a_fit_without_a_maximum_has_no_information_criteria():
    result, _ = flagged(d.norm, [3.0] * 10)
    assert np.isnan([result.aic, result.bic]).all()


def test_information_criteria_count_only_what_the_model_needs():
    random = np.random.default_rng(5)
    u, v = random.normal(size=(2, 80))
    y = random.logistic(size=80) < u
    reduced = pb.fit(logistic, {"y": y, "X": np.c_[u, v]})
    for extra in ([u - v], [0 * u], [u, 2 * v, 0 * u]):
        result, _ = flagged(logistic, {"y": y, "X": np.column_stack([u, v, *extra])})
        assert_allclose([result.aic, result.bic], [reduced.aic, reduced.bic])


@pytest.mark.parametrize("family", [d.lognorm, d.weibull_min])
@pytest.mark.parametrize("shape", slow_except([0.6, 0.95], 0.95))
def test_a_power_law_that_is_approached_slowly(family, shape):
    logs = (-np.log1p(-np.linspace(0.002, 0.998, 150))) ** (1 / shape)
    result, problems = flagged(d.truncated(family, lower=20), 20 * np.exp(logs))
    assert problems.keys() == {"no_finite_mle"}
    pareto = -150 * (math.log(20 * logs.mean()) + 1) - logs.sum()
    assert result.loglik < pareto


def test_a_pole_away_from_the_bounds_is_not_said_to_be_at_one():
    x = 2 + 3 * np.array([0.05, 0.35, 0.55, 0.7, 0.82, 0.9, 0.95, 0.98, 0.99, 0.995])
    result, problems = flagged(d.beta, x, free=["loc", "scale"])
    assert "scale" in problems["unbounded"]
    assert f"scale goes to {result.params['scale']:.8g}" in result.problems[0].message


def test_a_function_of_the_wrong_sign():
    def squares(x, centre):
        return (x - centre) ** 2

    for bounds in ({}, {"centre": (0, 20)}):
        result, _ = flagged(squares, X, start={"centre": 1}, bounds=bounds)
        assert f"minimum, at centre = {X.mean():.6g}" in result.problems[0].message


def test_a_bound_that_the_likelihood_approaches_flatly_is_reached():
    def cubic(x, mu, skew):
        return -0.5 * (x - mu - skew) ** 2 - 1e-6 * skew**3 + 0 * math.log(skew)

    result, problems = flagged(cubic, X, start={"mu": 0, "skew": 50}, bounds={"skew": (0, None)})
    assert problems == {"at_bound": {"skew"}}
    assert_allclose(list(result.params.values()), [X.mean(), 0], atol=1e-5)


def test_a_maximum_at_the_edges_of_the_support():
    def uniform(x, bottom, top):
        return -math.log(top - bottom) if bottom <= x <= top else -math.inf

    result, problems = flagged(uniform, X, start={"bottom": -10, "top": 20})
    assert problems == {"at_bound": {"bottom", "top"}}
    assert_allclose(list(result.params.values()), [X.min(), X.max()], rtol=1e-6)


def test_a_maximum_at_a_kink():
    def absolute(x, loc, scale):
        return -abs(x - loc) / scale - math.log(scale)

    result, problems = flagged(absolute, X, start={"loc": 0, "scale": 1})
    assert problems == {"not_converged": {"loc"}}
    assert_allclose(result.params["loc"], np.median(X), rtol=1e-6)


def test_a_peak_without_curvature():
    def quartic(x, mu, a):
        return -0.5 * (x - mu) ** 2 - (a - 2) ** 4

    assert flagged(quartic, X, start={"mu": 0, "a": 0})[1] == {"not_identified": {"a"}}


def test_derivatives_are_checked_at_the_optimum(monkeypatch):
    checked = []
    monkeypatch.setattr(
        CpuRowSum, "self_check", lambda _, theta, held: checked.append(theta.tolist())
    )
    result = pb.fit(d.norm, X)
    assert checked[-1] == list(result.params.values())
