"""Fits of families: censored data, bad data, and maxima that are not smooth."""

import math

import numpy as np
import pytest
import scipy.stats as st
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d

INF, NAN = math.inf, math.nan


def test_every_kind_of_censoring_and_scipys_container():
    exact, left, right, between = [2.1, 3.3, 4.0, 6.2], [1.5], [5.0, 7.0], [[2.0, 4.5]]
    theirs = st.CensoredData(exact, left=left, right=right, interval=between)
    result = pb.fit(d.lognorm, pb.Censored([*exact, NAN, *right, 2], [*exact, 1.5, INF, None, 4.5]))
    fitted = st.lognorm(**result.params)
    terms = fitted.pdf(exact), fitted.cdf(left), fitted.sf(right), np.diff(fitted.cdf(between[0]))
    assert_allclose(result.loglik, np.log(np.concatenate(terms)).sum(), rtol=1e-13)
    assert_allclose(list(result.params.values()), st.lognorm.fit(theirs, floc=0), rtol=1e-3)
    assert pb.fit(d.lognorm, theirs).params == pytest.approx(result.params, rel=1e-9)


@pytest.mark.parametrize(
    ("family", "data", "message"),
    [
        (d.poisson, [1, 2, 2.5], "not a whole number in .*row 2"),
        (d.poisson, [1, -1, 2], "outside the support .* row 1"),
        (d.lognorm, [1, 0, 2], "outside the support .* row 1"),
        (d.beta, [0.1, 0.5, 1.2], "outside the support .* row 2"),
        (d.lognorm, pb.Censored([1, -INF], [2, 0]), "outside the support .* row 1"),
        (d.lognorm, pb.Censored([1, NAN], [2, NAN]), "missing .* row 1"),
    ],
)
def test_impossible_data_name_their_row(family, data, message):
    with pytest.raises(pb.DataError, match=message):
        pb.fit(family, data)


def test_a_family_asks_for_what_it_cannot_assume():
    with pytest.raises(ValueError, match=r"about loc: .*free=\['loc'\]"):
        pb.fit(d.genpareto, [1, 2, 5])
    with pytest.raises(ValueError, match="cannot fit the whole number n"):
        pb.fit(d.binom, [1, 2, 5])


@pytest.mark.parametrize("size", [10, 51, 200, 20_000])
def test_laplace_has_its_median_and_the_usual_errors(size):
    x = d.laplace.rvs(3, 2, size=size, random_state=size)
    result, scale = pb.fit(d.laplace, x), np.abs(x - np.median(x)).mean()
    assert_allclose(result.loglik, st.laplace.logpdf(x, np.median(x), scale).sum(), rtol=1e-9)
    assert_allclose(
        list(result.stderr.values()), scale / math.sqrt(size), rtol=2 / size
    )  # the median has no score


@pytest.mark.parametrize("family", [d.expon, d.halfcauchy, d.genpareto], ids=str)
def test_a_free_location_puts_the_support_boundary_at_the_lowest_value(family):
    x = 5 + d.expon.rvs(scale=2, size=200, random_state=0)
    with pytest.warns(pb.ProbadWarning, match="edge of the support meets the data, with loc ="):
        result = pb.fit(family, x, free=["loc"])
    conditional = pb.fit(family, x, fixed={"loc": x.min()})
    assert result.params == pytest.approx(conditional.params, rel=1e-6)
    assert_allclose(result.stderr["scale"], conditional.stderr["scale"], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::probad.ProbadWarning")
def test_nbinom_has_a_finite_estimate_just_if_the_counts_are_overdispersed():
    for seed in range(60):
        k = d.nbinom.rvs(8, 0.7, size=15, random_state=seed)
        codes = [problem.code for problem in pb.fit(d.nbinom, k).problems]
        assert codes == ([] if k.var() > k.mean() + 1e-9 else ["no_finite_mle"]), seed


def test_t_on_light_tails_names_its_limit():
    x = np.linspace(-1, 3, 40)
    with pytest.warns(pb.ProbadWarning, match="no finite estimate of df:.*The limit is norm"):
        result = pb.fit(d.t, x)
    limit = pb.fit(d.t, x, fixed={"df": INF})
    assert_allclose([limit.params["scale"], result.params["scale"]], x.std(), rtol=1e-7)
    assert_allclose(result.stderr["loc"], limit.stderr["loc"], rtol=1e-6)
