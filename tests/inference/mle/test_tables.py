"""A fit's tables of coefficients and of rows, and intervals on the scale of a link."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import probad as pb
from probad import distributions as d
from probad.modeling.transforms.constraints import CHOLESKY_CORR
from tests.inference.small_models import X, categorical, doubtful, regression

DESIGN = pd.DataFrame({"const": 1.0, "dose": np.arange(12.0)})
TABLE = pd.DataFrame({"x": X, "w": np.arange(12) % 3}, index=[*"abcdefghijkl"])
TABLE.loc["e", "x"] = np.nan


def test_coefficients_are_those_of_least_squares(tmp_path):
    result = pb.fit(regression, {"X": DESIGN, "y": X})
    table = result.coef_table(level=0.9)
    beta, errors = np.linalg.lstsq(DESIGN, X)[0], np.diag(np.linalg.inv(DESIGN.T @ DESIGN)) ** 0.5
    z, ends = beta / errors, stats.norm.interval(0.9, beta, errors)
    assert list(table) == ["estimate", "stderr", "z", "p_value", "lower", "upper"]
    assert (
        approx(np.array([beta, errors, z, 2 * stats.norm.sf(abs(z)), *ends])) == table.to_numpy().T
    )
    assert table.index.names == ["parameter", "label"]
    assert table.loc["beta"].estimate.tolist() == approx(beta)
    result.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(pb.load(tmp_path / "fit").coef_table(level=0.9), table)


def test_there_is_no_test_of_a_bound_and_no_row_for_what_is_fixed():
    result = pb.fit(d.norm, X)
    table = result.coef_table()
    assert table.index.tolist() == [("loc", ""), ("scale", "")]
    assert table.p_value.isna().tolist() == table.z.isna().tolist() == [False, True]
    assert table[["lower", "upper"]].to_numpy() == approx(result.conf_int().to_numpy())
    assert pb.fit(d.norm, X, fixed={"loc": 0}).coef_table().index.tolist() == [("scale", "")]
    nothing = pb.fit(d.norm, X, fixed={"loc": 0, "scale": 1})
    assert (nothing.n_params, len(nothing.coef_table()), nothing.scores().shape) == (0, 0, (12, 0))


def test_redundant_parameters_are_not_counted():
    result = doubtful(regression, {"X": DESIGN.assign(twice=2.0).to_numpy(), "y": X})
    assert result.n_params == 2
    assert result.coef_table().p_value.isna().tolist() == [True, False, True]


@pytest.mark.parametrize("kind", ["frequency", "sampling"])
@pytest.mark.parametrize("data", [TABLE, dd.from_pandas(TABLE, 3)], ids=["pandas", "dask"])
def test_rows_are_weighted_and_on_the_index_of_those_kept(data, kind):
    result = pb.fit(d.norm, data, weights="w", weight_kind=kind, nan_policy="omit")
    kept, (loc, scale) = TABLE.dropna(), result.params.values()
    values, scores, z = result.pointwise_loglik(), result.scores(), (kept.x - loc) / scale
    assert values.index.tolist() == scores.index.tolist() == kept.index.tolist()
    assert values.to_numpy() == approx(kept.w.to_numpy() * stats.norm.logpdf(kept.x, loc, scale))
    assert values.sum() == approx(result.loglik)
    expected = pd.DataFrame({"loc": kept.w * z / scale, "scale": kept.w * (z**2 - 1) / scale})
    assert list(scores) == list(expected)
    assert scores.to_numpy() == approx(expected.to_numpy())


def test_rows_without_an_index_have_their_positions_and_no_prior():
    result = pb.fit(d.norm, TABLE.x.to_numpy(), nan_policy="omit", prior={"loc": d.norm(0, 1)})
    values = pickle.loads(pickle.dumps(result)).pointwise_loglik()
    assert values.index.tolist() == [0, 1, 2, 3, *range(5, 12)]
    assert values.sum() == approx(result.loglik)
    assert result.scores()["loc"].sum() == approx(result.params["loc"], rel=1e-5)


def test_a_row_of_weight_zero_may_be_impossible():
    result = pb.fit(d.expon, [-1.0, 1.0, 3.0], weights=[0, 1, 1])
    assert result.pointwise_loglik()[0] == result.scores().scale[0] == 0


def test_scores_of_constrained_parameters_lie_along_the_constraint():
    data = {"k": np.arange(20) ** 2 % 5 % 3, "K": 2}
    result, robust = (pb.fit(categorical, data, cov=cov) for cov in (None, "sandwich"))
    scores, cov = result.scores().to_numpy(), result.cov.to_numpy()
    assert result.n_params == 1
    assert scores.sum(axis=0) == approx(0, abs=1e-6)
    assert cov @ scores.T @ scores @ cov == approx(robust.cov.to_numpy())
    factor = np.array([[1, 0], [0.6, 0.8]])
    along = CHOLESKY_CORR.tangent_part(factor, np.array([[5.0, 7.0], [1.0, 0.0]]))
    assert along == approx(np.array([[0, 0], [0.64, -0.48]]))


def test_what_has_no_rows_says_so(tmp_path):
    whole = pb.fit(pb.model(loc=pb.real())(lambda x, loc: -((x - loc) ** 2).sum()), X)
    pb.fit(d.norm, X).save(tmp_path / "fit")
    for result, message in [(whole, "has no rows"), (pb.load(tmp_path / "fit"), "needs the model")]:
        for method in (result.pointwise_loglik, result.scores):
            with pytest.raises(pb.ProbadError, match=message):
                method()


def test_an_interval_on_the_scale_of_a_link():
    def tenth(loc):
        return loc / 10

    result = pb.fit(d.norm, X)
    p, error = result.params["loc"] / 10, result.stderr["loc"] / 10
    for link, family in [("logit", stats.logistic), ("probit", stats.norm), ("log", None)]:
        eta, slope = (family.ppf(p), family.pdf(family.ppf(p))) if family else (np.log(p), p)
        ends = (family.cdf if family else np.exp)(stats.norm.interval(0.95, eta, error / slope))
        assert result.derived(tenth, link=link).tolist() == approx([p, error, *ends])
    assert result.derived(tenth, link="identity").tolist() == approx(result.derived(tenth).tolist())
    with pytest.raises(ValueError, match="from 0 to inf, but tenth is -0"):
        pb.fit(d.norm, -X).derived(tenth, link="log")
    with pytest.raises(ValueError, match="link must be one of"):
        result.derived(tenth, link="sqrt")
