"""Priors, in `fit` and in `bind`."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probad as pb
from probad import distributions as d

X = np.array([1.0, 2.0, 4.0, 3.0])


@pytest.mark.parametrize(
    "prior", [{"loc": d.norm(1, 0.5)}, {"loc": stats.norm(1, scale=0.5), "scale": d.gamma(2)}]
)
def test_a_conjugate_mode(prior):
    result = pb.fit(d.norm, X, fixed={"scale": 2.0}, prior=prior)
    precision = len(X) / 4 + 4
    mode = (X.sum() / 4 + 4) / precision
    assert_allclose([result.params["loc"], result.stderr["loc"]], [mode, precision**-0.5])
    assert_allclose(result.loglik, stats.norm.logpdf(X, mode, 2).sum())
    assert_allclose(result.logp - result.loglik, stats.norm.logpdf(mode, 1, 0.5))
    assert f"with the prior {result.logp:.3f}" in repr(result)


@pb.likelihood(rate=pb.positive())
def exponential(x, rate):
    return math.log(rate) - rate * x


def test_fit_has_no_jacobian_and_bind_has_one():
    prior, shape, rate = {"rate": d.gamma(3, scale=0.5)}, 3 + len(X), 2 + X.sum()
    assert_allclose(pb.fit(exponential, X, prior=prior).params["rate"], (shape - 1) / rate)
    for jacobian, mode in [(True, shape / rate), (False, (shape - 1) / rate)]:
        density = exponential.bind(X, prior=prior, jacobian=jacobian)
        u = density.unconstrain({"rate": mode})
        assert_allclose(density.value_and_grad(u)[1], 0, atol=1e-13)
        assert_allclose([density.hessian(u)[0], density.hvp(u, [1.0])], -mode * rate)


def test_a_function_may_take_hyperparameters():
    def prior(centre, rate, spread=2.0):
        return -0.5 * ((rate - centre) / spread) ** 2 - 0.5 * (centre - 1) ** 2

    start = {"centre": 0.0, "rate": 1.0}
    result = pb.fit(exponential.__wrapped__, X, start=start, prior=prior)
    rate = max(np.roots([-1 / 5, 1 / 5 - X.sum(), len(X)]))
    assert_allclose([result.params["rate"], result.params["centre"]], [rate, (rate + 4) / 5])
    precision = [[len(X) / rate**2 + 0.25, -0.25], [-0.25, 1.25]]
    assert_allclose(result.cov, np.linalg.inv(precision), rtol=1e-6)


def flat(value):
    return 0.0


def log_prior(declared, distribution, value):
    model = pb.model(value=declared)(flat)
    density = model.bind(prior={"value": distribution}, jacobian=False)
    return density(density.unconstrain({"value": value}))


@pytest.mark.parametrize(
    ("lower", "upper", "value"), [(1, None, 2), (None, 1, 0.5), (1, 2, 1.5), (-5, 1e-9, 1e-10)]
)
def test_priors_are_renormalised_to_bounds(lower, upper, value):
    exact = stats.weibull_min(2, scale=[1, 3])
    mass = exact.cdf(upper or math.inf) - exact.cdf(lower or 0)
    found = log_prior(pb.interval(lower, upper, shape=2), d.weibull_min(2, scale=[1, 3]), value)
    assert_allclose(found, (exact.logpdf(value) - np.log(mass)).sum(), rtol=1e-13)


def test_bounds_far_in_a_tail():
    found = log_prior(pb.interval(1000, 1001, shape=1), d.weibull_min(1), 1000.5)
    assert_allclose(found, -0.5 - math.log(1 - math.exp(-1)), rtol=1e-9)


def test_a_prior_is_renormalised_to_an_order():
    value = [0.5, 1.0, 2.0]
    found = log_prior(pb.ordered(3), d.norm(0, 2), value)
    assert_allclose(found, stats.norm.logpdf(value, 0, 2).sum() + math.log(6))


@pytest.mark.parametrize(
    ("declared", "prior", "message"),
    [
        (pb.real(), d.norm(0, 1), "prior must be a dict"),
        (pb.real(), d.norm, "prior must be a dict"),
        (pb.real(), {"value": d.norm}, "must be a frozen distribution"),
        (pb.real(), {"valeu": d.norm(0, 1)}, "prior names 'valeu'.*Did you mean 'value'"),
        (pb.real(), lambda value, y: 0.0, "prior names 'y'"),
        (pb.real(), {"value": d.norm(0, -1)}, "not valid for that family"),
        (pb.real(shape=3), {"value": d.norm([0, 1])}, r"loc of .* has shape \(2,\)"),
        (pb.interval(-2, -1), {"value": d.weibull_min(2)}, "No probability lies within"),
        (pb.simplex(3), {"value": d.gamma(2)}, "simplex ties entries together"),
        (pb.real(shape=2), {"value": d.dirichlet([1, 1])}, "must be declared simplex"),
        (pb.positive(shape=2), {"value": d.multivariate_normal([0, 0])}, "real, without bounds"),
        (pb.simplex(3), {"value": d.dirichlet([1, 1])}, r"has shape \(3,\), which .* not fit"),
        (pb.simplex(2), {"value": d.dirichlet(np.ones((2, 2)))}, "does not fit"),
        (pb.cholesky_corr(3), {"value": d.lkj_cholesky(1, dim=2)}, "does not fit"),
        (pb.simplex(2), {"value": d.dirichlet([1, -1])}, "not valid"),
        (pb.real(), {"value": d.poisson(2)}, "is discrete"),
        (pb.real(), {"value": d.categorical([1])}, "is discrete"),
        (pb.ordered(2), {"value": d.norm([0, 1])}, "ordered ties entries together"),
    ],
)
def test_bad_priors(declared, prior, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pb.model(value=declared)(flat).bind(prior=prior)


def test_a_prior_on_a_parameter_fixed_by_default():
    with pytest.raises(ValueError, match="holds loc at 0"):
        pb.fit(d.gamma, X, prior={"loc": d.norm(0, 1)})


def test_a_start_that_the_prior_rules_out():
    prior = {"rate": d.gamma(2, loc=5)}
    with pytest.warns(pb.ProbadWarning, match=r"the prior gamma\(.*\) of rate is -inf"):
        rate = pb.fit(exponential, X, prior=prior, start={"rate": 1.0}).params["rate"]
    assert len(X) / rate + 1 / (rate - 5) == pytest.approx(X.sum() + 1)


@pytest.mark.parametrize(
    ("declared", "prior", "dim"),
    [
        (pb.simplex(3), d.dirichlet([2, 3, 4.5]), 2),
        (pb.simplex((2, 2)), d.dirichlet([[2, 3], [5, 2.5]]), 2),
        (pb.cholesky_corr(3), d.lkj_cholesky(2.5), 3),
        (pb.real(shape=2), d.multivariate_normal([0.3, 0], [[0.7, 0.2], [0.2, 0.5]]), 2),
    ],
    ids=["simplex", "rows", "cholesky_corr", "real"],
)
def test_a_joint_prior_integrates_to_one_with_the_jacobian(declared, prior, dim):
    density = pb.model(value=declared)(flat).bind(prior={"value": prior})
    step, reach = (0.5, 8) if dim == 2 else (0.4, 2.4)
    grid = itertools.product(np.arange(-reach, reach + step / 2, step), repeat=dim)
    total = sum(math.exp(density(np.array(u))) for u in grid) * step**dim
    assert total == pytest.approx(1, abs=2e-4)


def test_scipys_joint_priors():
    value = np.array([0.2, 0.5, 0.3])
    for declared, prior in [
        (pb.simplex(3), stats.dirichlet([2, 3, 4.5])),
        (pb.real(shape=3), stats.multivariate_normal([1, 2, 3], np.eye(3) + 0.5)),
    ]:
        assert_allclose(log_prior(declared, prior, value), prior.logpdf(value), rtol=1e-13)


def test_the_support_of_a_prior_bounds_its_parameter():
    options = {"fixed": {"scale": 2.0}, "prior": {"loc": d.uniform(2, 1)}}
    with pytest.warns(pb.ProbadWarning, match=r"of loc is -inf.* support \(2, 3\)"):
        result = pb.fit(d.norm, X, start={"loc": 7.0}, **options)
    lower, upper = result.conf_int("loc").to_numpy()[0]
    assert 2 < lower < result.params["loc"] == pytest.approx(X.mean()) and upper < 3
    draws = pb.laplace(d.norm, X, **options).sample(200, seed=0)["loc"]
    assert ((draws > 2) & (draws < 3)).all()
