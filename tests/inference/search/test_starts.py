"""Starts that are impossible, far away, or in the basin of a lesser maximum."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d


def root(x, a):
    return 10 * math.sqrt(a - x) - a * a


def test_a_given_start_is_repaired_with_a_warning():
    x, weights = [1.0, 9.0, 3.0, 2.0, 4.0], [1, 0, 1, 1, 1]
    with pytest.warns(pb.ProbadWarning, match=r"a = 2\.5: .* nan in 2 rows, first in row 2 .*inst"):
        result = pb.fit(root, x, start={"a": 2.5}, weights=weights)
    assert_allclose(
        result.params["a"], pb.fit(root, x, start={"a": 5}, weights=weights).params["a"]
    )


def test_a_start_without_derivatives_names_the_parameter():
    with pytest.warns(pb.ProbadWarning, match="derivatives in a are not finite"):
        assert pb.fit(root, [1.0, 2.5], start={"a": 2.5}, weights=[1, 1]).converged


def test_a_start_at_which_once_is_impossible():
    model = pb.likelihood(once=lambda a: math.log(-a * a), a=pb.real(start=3))(root)
    with pytest.raises(pb.DataError, match="once term is nan"):
        pb.fit(model, [1.0, 2.0], weights=[1, 1])


def test_a_start_that_cannot_be_repaired_names_the_rows():
    with pytest.raises(pb.DataError, match=r"a = 2\.5: .* nan in 2 rows, first in row 1 "):
        pb.fit(root, [1.0, 9.0, 4.0], start={"a": 2.5}, bounds={"a": (0, 3)}, weights=[1, 1, 1])


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_default_start_is_repaired_without_a_warning(unit):
    @pb.likelihood(mu=pb.real(), sigma=pb.positive())
    def naive(x, mu, sigma):
        return math.log(math.exp(-0.5 * ((x - mu) / sigma) ** 2) / sigma)

    x = np.random.default_rng(0).normal(500, 20, 100) * unit
    assert_allclose(list(pb.fit(naive, x).params.values()), [x.mean(), x.std()], rtol=1e-9)


def test_a_start_outside_a_familys_support():
    x = d.genextreme.rvs(0.1, 5, 2, size=200, random_state=0)
    with pytest.warns(pb.ProbadWarning, match="-inf in .* rows.*instead"):
        result = pb.fit(d.genextreme, x, start={"c": 0.5, "loc": 0, "scale": 0.1})
    assert_allclose(result.loglik, pb.fit(d.genextreme, x).loglik, rtol=1e-12)


@pytest.mark.parametrize("start", [-60.0, 60.0])
def test_a_start_on_a_plateau(start):
    def coin(heads, logit):
        p = 1 / (1 + math.exp(-logit))
        return math.log(0.1 + 0.8 * p if heads else 0.9 - 0.8 * p)

    result = pb.fit(coin, [1, 1, 1, 0], start={"logit": start})
    assert_allclose(result.params["logit"], math.log(0.65 / 0.15))


def test_a_start_against_a_bound_that_does_not_bind():
    x = np.random.default_rng(0).normal(5.0, 2.0, 51)
    result = pb.fit(d.norm, x, bounds={"loc": (0, None)}, start={"loc": 1e-200})
    assert_allclose(result.params["loc"], x.mean())
