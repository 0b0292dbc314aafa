"""Fits that must not pass for sound ones."""

import math

import numpy as np
import pytest

import probad as pb
from probad import distributions as d
from probad.backends.cpu import RowSum

X = np.random.default_rng(0).normal(5.0, 2.0, 51)


def failed_fit(*args, **kwargs):
    """The one problem of a fit that has to fail aloud."""
    with pytest.warns(pb.ProbadWarning) as caught:
        result = pb.fit(*args, **kwargs)
    (problem,), (warning,) = result.problems, caught
    assert (str(warning.message), warning.filename) == (problem.message, __file__)
    assert not result.converged and "NOT CONVERGED" in repr(result)
    assert np.isnan(list(result.stderr.values())).all()
    assert result.cov.isna().all(axis=None) and result.corr.isna().all(axis=None)
    return problem


def product(x, a, b, sigma):
    return -0.5 * ((x - a * b) / sigma) ** 2 - math.log(sigma)


def test_redundant_parameters_are_named():
    problem = failed_fit(product, X, start={"a": 1, "b": 2, "sigma": 1})
    assert (problem.code, problem.parameters) == ("not_identified", ("a", "b"))


def test_a_parameter_without_effect_is_named():
    problem = failed_fit(product, X, start={"a": 1, "sigma": 1}, fixed={"b": 0})
    assert (problem.code, problem.parameters) == ("not_identified", ("a",))


@pytest.mark.parametrize("limits", [(6, None), (None, 4), (6, 7), (-1, 0)])
def test_an_optimum_beyond_a_bound(limits):
    problem = failed_fit(d.norm, X, bounds={"loc": limits})
    assert (problem.code, problem.parameters) == ("at_bound", ("loc",))


@pytest.mark.parametrize("effect", [0.0, 50.0])
def test_separated_classes_even_from_where_the_slope_rounds_to_zero(effect):
    def logistic(y, group, base, effect):
        eta = base + effect * group
        return y * eta - math.log1p(math.exp(eta))

    data = {"y": [0, 1, 0, 1, 1], "group": [0, 0, 0, 1, 1]}
    assert "effect" in failed_fit(logistic, data, start={"base": 0, "effect": effect}).parameters


@pytest.mark.parametrize("family", [d.norm, d.gamma, d.lognorm, d.weibull_min, d.genextreme])
@pytest.mark.parametrize("x", [[3.0], [3.0] * 10])
def test_data_without_spread(family, x):
    failed_fit(family, x)


def test_rounding_error_on_the_way_to_a_limiting_form_is_never_a_maximum():
    @pb.likelihood(n=pb.positive(start=2), p=pb.interval(0, 1))
    def negative_binomial(k, n, p):
        return math.lgamma(k + n) - math.lgamma(n) + n * math.log(p) + k * math.log1p(-p)

    # Counts less variable than Poisson ones send n to infinity. About 1 search in 100 ends where
    # the cancelling terms of the gradient happen to give zero.
    rng = np.random.default_rng(0)
    for _ in range(300):
        failed_fit(negative_binomial, rng.binomial(8, 0.6, rng.integers(50, 500)))


def test_errors_too_large_for_a_float():
    failed_fit(d.norm, X * 1e160)


def test_a_likelihood_without_bound():
    x = 3 + np.random.default_rng(1).gamma(0.5, size=25)
    assert failed_fit(d.gamma, x, free=["loc"]).code == "not_converged"


def test_a_maximum_at_the_edge_of_the_support():
    def uniform(x, top):
        return -math.log(top) if x <= top else -math.inf

    problem = failed_fit(uniform, X, start={"top": 20})
    assert problem.code == "not_converged"
    assert f"top = {X.max():.6g}" in problem.message


def root(x, a):
    return -math.sqrt(a - x) - a * a


def test_a_start_at_which_rows_are_impossible_names_them():
    with pytest.raises(pb.DataError, match=r"a = 2\.5: .* nan in 2 rows, first in row 2 "):
        pb.fit(root, [1.0, 9.0, 3.0, 2.0, 4.0], start={"a": 2.5}, weights=[1, 0, 1, 1, 1])


def test_a_start_without_derivatives_names_the_parameter():
    with pytest.raises(pb.DataError, match="derivatives in a are not finite"):
        pb.fit(root, [1.0, 2.5], start={"a": 2.5}, weights=[1, 1])


def test_a_start_at_which_once_is_impossible():
    model = pb.likelihood(once=lambda a: math.log(a - 3), a=pb.real(start=3))(root)
    with pytest.raises(pb.DataError, match="once term is -inf"):
        pb.fit(model, [1.0, 2.0], weights=[1, 1])


def test_derivatives_are_checked_at_the_optimum(monkeypatch):
    checked = []
    monkeypatch.setattr(RowSum, "self_check", lambda _, theta: checked.append(theta.tolist()))
    result = pb.fit(d.norm, X)
    assert checked[-1] == list(result.params.values())
