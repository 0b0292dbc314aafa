"""`compare` and `lr_test`, and their check that fits have the same data."""

import math
import pickle
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import probad as pb
from probad import distributions as d
from probad.data import snapshots
from probad.data.digests import ColumnDigest
from tests.inference.small_models import doubtful, regression

RANDOM = np.random.default_rng(2)
N = 40
Y = RANDOM.gamma(3, 1, N)
TABLE = pd.DataFrame({"y": Y, "x": RANDOM.normal(size=N), "z": RANDOM.normal(size=N)})
SLOPE = pb.likelihood(a=pb.real(), b=pb.real())
on_x = SLOPE(lambda x, y, a, b: -0.5 * (y - a - b * x) ** 2)
on_z = SLOPE(lambda z, y, a, b: -0.5 * (y - a - b * z) ** 2)
on_dose = SLOPE(lambda dose, k, a, b: -0.5 * (k - a - b * dose) ** 2)


def reloaded(result, folder):
    result.save(folder / "fit")
    return pb.load(folder / "fit")


def refused(first, second, message):
    for pair in ([first, second], [second, first]):
        with pytest.raises(pb.DataError, match=message):
            pb.compare(pair)


def accepted(*results):
    assert len(pb.compare(results)) == len(results)


def test_the_table_is_best_first_with_unsound_fits_last():
    normal, gamma, expon = (pb.fit(family, Y) for family in (d.norm, d.gamma, d.expon))
    collinear = doubtful(regression, {"y": Y, "X": np.ones((N, 2))})
    table = pb.compare([collinear, expon, normal, gamma, expon])
    assert table.index.tolist() == ["gamma", "norm", "expon (1)", "expon (4)", "regression"]
    assert list(table) == ["loglik", "n_params", "aic", "delta_aic", "bic", "problems"]
    loglik = stats.norm.logpdf(Y, Y.mean(), Y.std()).sum()
    aic, bic = 4 - 2 * loglik, 2 * math.log(N) - 2 * loglik
    assert table.loc["norm"].iloc[:5].tolist() == approx([loglik, 2, aic, aic - gamma.aic, bic])
    assert table.problems.tolist() == [()] * 4 + [("not_identified",)]
    assert collinear.aic < gamma.aic
    assert pb.compare({"b": normal, ("a", 1): gamma}).index.tolist() == [("a", 1), "b"]


def test_a_ratio_in_closed_form_however_the_results_were_kept(tmp_path):
    smaller, larger = pb.fit(d.norm, Y, fixed={"loc": 2.5}), pb.fit(d.norm, Y)
    statistic = N * math.log(np.mean((Y - 2.5) ** 2) / Y.var())
    lazy = pb.fit(d.norm, da.from_array(Y, 15))
    for each in (larger, reloaded(larger, tmp_path), pickle.loads(pickle.dumps(larger)), lazy):
        test = pb.lr_test(reloaded(smaller, tmp_path), each)
        assert test == approx((statistic, 1, stats.chi2.sf(statistic, 1)))
        assert test._fields == ("statistic", "df", "p_value")
        refused(each, pb.fit(d.norm, np.log(Y)), "different responses")


def test_other_covariates_and_other_kinds_of_model_on_the_same_response():
    whole = pb.model(loc=pb.real())(lambda x, loc: -((x - loc) ** 2).sum())
    accepted(
        pb.fit(on_x, TABLE),
        pb.fit(on_x, TABLE.assign(x=TABLE.x**2)),
        pb.fit(on_z, TABLE),
        pb.fit(on_z, TABLE.sort_values("z")),
        pb.fit(regression, {"y": Y, "X": TABLE[["x", "z"]]}),
        pb.fit(d.norm, np.sort(Y)),
        pb.fit(d.norm, Y, weights=np.ones(N)),
        pb.fit(d.norm, pb.Censored(Y, Y)),
    )
    accepted(pb.fit(whole, Y), pb.fit(d.norm, Y))
    refused(pb.fit(whole, Y), pb.fit(d.norm, Y + 1), "different responses")
    accepted(
        pb.fit(on_x, TABLE), pb.fit(on_z, {k: da.from_array(TABLE[k].values, 9) for k in "yz"})
    )


def test_other_responses():
    logged = TABLE.assign(y=np.log(Y))
    refused(pb.fit(on_x, TABLE), pb.fit(on_x, logged), "the values of 'y' differ")
    refused(pb.fit(on_x, TABLE), pb.fit(on_z, logged), "no column of one")
    refused(pb.fit(d.norm, Y), pb.fit(on_x, logged), "is no column of the other")
    refused(pb.fit(on_x, TABLE), pb.fit(on_x, TABLE.assign(y=Y[::-1])), "beside other covariates")
    refused(pb.fit(d.norm, Y), pb.fit(d.norm, pb.Censored(Y, np.where(Y < 4, Y, np.inf))), "resp")


def test_what_cannot_be_told_is_warned_of():
    with pytest.warns(pb.ProbadWarning, match="differ in 'k'") as caught:
        accepted(*(pb.fit(on_dose, {"dose": TABLE.x, "k": k}) for k in (Y, 2 * Y)))
    assert caught[0].filename == __file__
    with pytest.warns(pb.ProbadWarning, match="in another order"):
        accepted(pb.fit(on_x, TABLE), pb.fit(on_z, TABLE.assign(y=Y[::-1])))
    old = pb.load(Path(__file__).parents[1] / "io" / "saved" / "fit.probad")
    assert old.aic == approx(2 * old.n_params - 2 * old.loglik)
    with pytest.warns(pb.ProbadWarning, match="no digest"):
        accepted(old, old)


def test_other_rows_even_if_the_responses_read_the_same():
    table = TABLE.assign(y=np.arange(N) // 20)
    table.loc[3, "x"] = table.loc[5, "z"] = np.nan
    first, second = (pb.fit(model, table, nan_policy="omit") for model in (on_x, on_z))
    refused(first, second, "as many rows, but not the same ones")
    refused(first, pb.fit(d.norm, table.y), r"\(1 incomplete row omitted\)")
    complete = table.dropna(subset="x")
    accepted(first, pb.fit(on_x, complete), pb.fit(on_x, complete.reset_index()))


def test_other_weights():
    w = np.arange(N) % 3
    counted = pb.fit(d.norm, Y, weights=w)
    accepted(counted, pb.fit(on_x, TABLE, weights=w), pb.fit(d.norm, Y[::-1], weights=w[::-1]))
    refused(counted, pb.fit(d.norm, Y, weights=np.sort(w)), "different")
    refused(counted, pb.fit(d.norm, Y, weights=np.eye(N)[:2].T @ [19, 20]), "rows or weights")
    refused(counted, pb.fit(d.norm, Y, weights=w, weight_kind="sampling"), "only one has sampling")


def test_data_that_was_modified_has_no_digest(tmp_path):
    values = np.memmap(tmp_path / "y", float, "w+", shape=N)
    values[:] = Y
    result = pb.fit(d.norm, values)
    values[0] = 0
    with pytest.warns(pb.ProbadWarning, match="no digest"):
        accepted(reloaded(result, tmp_path), pb.fit(d.norm, values))


def test_digests_are_those_of_saved_files_in_blocks_of_any_size(monkeypatch):
    expected = ColumnDigest.of(np.arange(9))
    assert expected[:3] == (1, 0x6BF85555852AF77C, 0x8597AF3AA0EE8FE4)  # as files hold them
    monkeypatch.setattr(snapshots, "_CHUNK_BYTES", 16)
    assert ColumnDigest.of(np.array([-0.0, *range(1, 9)], np.float32)) == expected


def test_ratios_that_are_refused():
    def pair(**options):
        return pb.fit(d.norm, Y, fixed={"loc": 2.5}, **options), pb.fit(d.norm, Y, **options)

    smaller, larger = pair()
    unbounded = [doubtful(d.norm, [1.0, 1.0], fixed=fixed) for fixed in ({"loc": 1}, {})]
    for fits, message in [
        ((larger, smaller), "has 1 against 2"),
        ((larger, larger), "more free parameters"),
        ((pb.fit(d.gamma, Y, fixed={"a": 3}), larger), "fits worse"),
        (pair(prior={"scale": d.expon(0, 1)}), "has a prior"),
        (pair(weights=np.ones(N), weight_kind="sampling"), "has sampling weights"),
        (unbounded, "found no maximum"),
    ]:
        with pytest.raises(ValueError, match=message):
            pb.lr_test(*fits)
    with pytest.warns(pb.ProbadWarning, match="ignores cov='sandwich' and cluster"):
        assert pb.lr_test(*pair(cluster=np.arange(N) // 2)) == pb.lr_test(smaller, larger)
    for call in (
        lambda: pb.lr_test(smaller, 1),
        lambda: pb.compare(smaller),
        lambda: pb.compare([1]),
    ):
        with pytest.raises(TypeError, match=r"of probad\.fit"):
            call()
    with pytest.raises(ValueError, match="at least one"):
        pb.compare([])


def test_a_null_on_a_bound_is_warned_of(tmp_path):
    with pytest.warns(pb.ProbadWarning, match="on a bound of loc"):
        pb.lr_test(
            pb.fit(d.norm, Y, fixed={"loc": 0}), pb.fit(d.norm, Y, bounds={"loc": (0, None)})
        )
    counts = np.random.default_rng(0).negative_binomial(2, 0.4, 100)
    declared = pb.likelihood(mu=pb.positive(), alpha=pb.positive())
    own = pb.fit(declared(lambda k, mu, alpha: d.nbinom_mean.logpmf(k, mu, alpha)), counts)
    for larger in (own, reloaded(pb.fit(d.nbinom_mean, counts), tmp_path)):
        with pytest.warns(pb.ProbadWarning, match="on a bound of alpha,"):
            pb.lr_test(pb.fit(d.poisson, counts), larger)
    assert pb.lr_test(pb.fit(d.expon, Y), pb.fit(d.gamma, Y)).df == 1


def test_a_single_entry_may_be_tested():
    data, bounds = {"y": Y, "X": np.column_stack([np.ones(N), TABLE.x])}, {"beta[0]": (0, None)}
    larger = pb.fit(regression, data, bounds=bounds, starts=[{"beta[0]": 1}, {"beta[1]": 5}])
    smaller = pb.fit(regression, data, fixed={"beta[1]": 0}, cluster=np.arange(N), starts=3)
    assert smaller.coef_table().index.tolist() == [("beta", 0)]
    assert list(smaller.scores()) == ["beta[0]"]
    with pytest.warns(pb.ProbadWarning, match="ignores cov"):
        test = pb.lr_test(smaller, larger)
    assert test[:2] == approx((larger.coef_table().z["beta", 1] ** 2, 1))
    with pytest.warns(pb.ProbadWarning, match="on a bound of beta,"):
        pb.lr_test(pb.fit(regression, data, fixed={"beta[0]": 0}), larger)


def test_other_points_of_entry(tmp_path):
    table = TABLE.assign(early=Y / 4, late=Y / 2, zero=0.0, same=0.1)

    def fit(entry, data=table):
        return pb.fit(pb.regression(d.expon, "y ~ 1", entry=entry), data)

    plain, early = fit(None), reloaded(fit("early"), tmp_path)
    for first, second in [(plain, early), (early, fit("late")), (plain, fit("same"))]:
        refused(first, second, "different points of entry")
    accepted(plain, fit("zero"))
    accepted(early, fit("early", {k: da.from_array(table[k].values, 25) for k in ("y", "early")}))
    accepted(fit("same"), pb.fit(d.truncated(d.expon, 0.1), Y))


def test_other_limits_of_truncation():
    first, second, idle = (pb.fit(d.truncated(d.expon, lower), Y) for lower in (0.1, 0.2, 0))
    refused(first, second, "different lower limits of truncation, 0.2 and 0.1")
    accepted(idle, pb.fit(d.gamma, Y))
    with pytest.warns(pb.ProbadWarning, match="0.1 and none"):
        accepted(first, pb.fit(d.gamma, Y))
    with pytest.raises(pb.DataError, match=r"0\.1 and none"):
        pb.lr_test(first, pb.fit(d.gamma, Y))


def test_a_probability_against_a_density():
    counts = np.floor(Y)
    fits = pb.fit(d.poisson, counts), pb.fit(d.norm, counts)
    with pytest.warns(pb.ProbadWarning, match="a probability in one and a density"):
        accepted(*fits)
    with pytest.raises(pb.DataError, match="a probability in one and a density"):
        pb.lr_test(*fits)
    accepted(*(pb.fit(f, pb.Censored(counts - 0.5, counts + 0.5)) for f in (d.poisson, d.norm)))
    with pytest.warns(pb.ProbadWarning, match="a probability in one and a density"):
        accepted(pb.fit(d.hurdle(d.expon), counts), pb.fit(d.expon, counts))


def test_a_null_on_a_bound_of_a_parameter_with_a_formula(tmp_path):
    table = TABLE.assign(k=np.random.default_rng(0).negative_binomial(2, 0.4, N))
    smaller = pb.fit(pb.regression(d.poisson, "k ~ 1"), table)
    larger = pb.fit(pb.regression(d.nbinom_mean, "k ~ x", alpha="~ 1"), table)
    declared = pb.likelihood(mu=pb.positive(), alpha=pb.positive())
    own = declared(lambda k, mu, alpha: d.nbinom_mean.logpmf(k, mu, alpha))
    own = pb.fit(pb.regression(own, "~ 1", main="mu", alpha="~ 1"), table)
    for each in (larger, reloaded(larger, tmp_path), own):
        with pytest.warns(pb.ProbadWarning, match="on a bound of alpha,"):
            pb.lr_test(smaller, each)
    assert pb.lr_test(pb.fit(d.poisson, table.k), pb.fit(pb.regression(d.poisson, "k ~ x"), table))
    assert pb.lr_test(pb.fit(d.nbinom_mean, table.k), larger).df == 1
