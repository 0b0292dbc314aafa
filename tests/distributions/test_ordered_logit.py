"""The ordered logit family, alone and in a likelihood."""

import math

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import probad as pb
from probad import distributions as d
from tests.distributions.test_derivatives import TOLERANCES
from tests.special.reference import assert_derivatives_close, exact_derivatives

CUTS = np.array([-1.0, 0.3, 2.0])
NAMES = ["poor", "fair", "good"]
CODES = [0, 0, 1, 2, 2, 2, 2, 1, 1, 2]
LOG_ODDS = special.logit([0.2, 0.5])


def masses(eta):
    return np.diff(special.expit(CUTS - np.expand_dims(eta, -1)), prepend=0, append=1)


def test_every_method_agrees_with_scipy():
    theirs, frozen = stats.rv_discrete(values=(range(4), masses(0.4))), d.ordered_logit(0.4, CUTS)
    k, q = [-math.inf, -1, 0, 0.5, 1, 2, 3, 4, math.inf, math.nan], [0, 0.1, 0.3, 0.6, 0.9, 1, 2]
    with np.errstate(divide="ignore"):
        for name in ["pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf"]:
            at = q if name in ("ppf", "isf") else k
            assert_allclose(getattr(frozen, name)(at), getattr(theirs, name)(at), 1e-13, 1e-15)
    assert_array_equal(frozen.ppf(frozen.cdf(range(4))), range(4))
    assert_allclose([frozen.mean(), frozen.var(), *frozen.support()], [*theirs.stats(), 0, 3])
    assert_allclose(np.exp(frozen.log_mass(0.5, 2)), masses(0.4)[1:3].sum())
    for eta, cuts in [(math.nan, CUTS), (0, CUTS[::-1]), (0, [0, math.nan]), (0, [0, math.inf])]:
        assert np.isnan(d.ordered_logit.logpmf([-1, 0, 1], eta, cuts)).all()


def test_each_row_may_have_its_own_eta():
    eta = np.array([-2, 0.4, 3])
    assert_allclose(d.ordered_logit.mean(eta, CUTS), masses(eta) @ range(4))
    draws = d.ordered_logit.rvs(eta, CUTS, size=(20_000, 3), random_state=0)
    assert_allclose((draws[..., None] == range(4)).mean(axis=0), masses(eta), atol=0.015)


@pytest.mark.slow
def test_derivatives_hold_in_the_far_tails():
    def exact(k, eta, *cuts):
        cdf = [0, *(1 / (1 + mp.exp(eta - cut)) for cut in cuts), 1]
        return mp.log(cdf[k + 1] - cdf[k])

    def row(theta, k):
        return d.ordered_logit.logpmf(k, theta[0], theta[1:])

    first, second = pb.value_and_grad(row), pb.hessian(row)
    for point in [(0.4, *CUTS), (300, *CUTS), (-300, *CUTS), (0.4, 1, 1 + 1e-9, 2)]:
        for k in range(4):
            expected = exact_derivatives(lambda *p, k=k: exact(k, *p), point)
            computed = *first(np.array(point), k), second(np.array(point), k)
            assert_derivatives_close(computed, expected, TOLERANCES)


def test_it_is_fitted_to_codes_or_an_ordered_categorical(tmp_path):
    result = pb.fit(d.ordered_logit, CODES)
    assert result.params["eta"] == 0
    assert_allclose(result.params["cuts"], LOG_ODDS, atol=1e-7)
    assert_allclose(result.stderr["cuts"], [1.6**-0.5, 2.5**-0.5], 1e-6)
    result.save(tmp_path / "fit.probad")
    assert_allclose(pb.load(tmp_path / "fit.probad").distribution.pmf(1), 0.3, 1e-6)

    ratings = pd.Categorical.from_codes([*CODES, -1], NAMES, ordered=True)
    for data in (ratings, pd.DataFrame({"rating": ratings})):
        named = pb.fit("ordered_logit", data, nan_policy="omit")
        assert (named.n_omitted, named.loglik) == (1, pytest.approx(result.loglik))
    shifted = pb.fit(d.ordered_logit, CODES, fixed={"cuts": LOG_ODDS + 3}, free="eta")
    assert_allclose(shifted.params["eta"], 3, 1e-6)


def test_polars_and_arrow_have_ordered_categories_too():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    enum = pl.Series(np.take(NAMES, CODES), dtype=pl.Enum(NAMES))
    for ratings in (enum, pa.DictionaryArray.from_arrays(CODES, NAMES, ordered=True)):
        assert_allclose(pb.fit(d.ordered_logit, ratings).params["cuts"], LOG_ODDS, atol=1e-7)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([1, 2, 3], "no row in the category 0"),
        ([0, 1, 0.5], "is not a category"),
        ([0, 0], "only one category"),
        (pd.Categorical(["poor", "good"], NAMES, ordered=True), "no row in the category 'fair'"),
        (pd.Series(NAMES, dtype="category"), "its categories have no order"),
        (pb.Censored([0, 1], [1, 2]), "use ordered_logit.log_mass"),
    ],
)
def test_bad_categories_are_explained(data, message):
    with pytest.raises(pb.DataError, match=message):
        pb.fit(d.ordered_logit, data)
