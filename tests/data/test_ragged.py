"""Columns that give each row an array of its own length."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probad as pb
from probad import special

VISITS = [[1.0, 2.0, 4.0], [], [3.0], [5.0, 7.0]]
LONG = pd.DataFrame({"y": [5.0, 1, 3, 2, 7, 4], "id": list("cabaca")})


@pb.likelihood(mu=pb.real())
def subject(y, mu):
    total = 0.0
    for value in y:
        if not math.isnan(value):
            total -= 0.5 * (value - mu) ** 2
    return total


@pb.likelihood(beta=pb.real(shape="X.1"))
def choice(X, chosen, beta):
    utility = X @ beta
    return (utility * chosen).sum() - special.logsumexp(utility)


def mean_of(y, **options):
    result = pb.fit(subject, {"y": y}, **options)
    return round(result.params["mu"], 8), result.nobs


@pytest.mark.parametrize("library", ["builtins", "pandas", "polars", "pyarrow"])
def test_a_list_of_arrays(library):
    maker = {"builtins": "list", "pyarrow": "array"}.get(library, "Series")
    column = getattr(pytest.importorskip(library), maker)(VISITS)
    assert mean_of(pb.ragged(column)) == (round(22 / 6, 8), 4)


def test_rows_follow_the_levels_and_take_weights_scores_and_the_sandwich():
    y, weights = pb.ragged(LONG.y, by=LONG.id), np.array([2.0, 1.0, 3.0])
    sums, counts = np.array([7, 3, 12]), np.array([3, 1, 2])
    mu = weights @ sums / (weights @ counts)
    result = pb.fit(subject, {"y": y}, weights=weights, cov="sandwich")
    assert result.params["mu"] == pytest.approx(mu)
    error = math.sqrt(weights @ (sums - counts * mu) ** 2) / (weights @ counts)
    assert result.stderr["mu"] == pytest.approx(error)
    scores = pb.fit(subject, {"y": y}).scores()["mu"]
    assert scores.to_dict() == pytest.approx(dict(zip("abc", sums - counts * 22 / 6, strict=True)))
    with pytest.raises(pb.DataError, match="labels of cluster are 'c'"):
        pb.fit(subject, {"y": y}, cluster=pd.Series([0, 0, 1], list("cab")))
    assert pickle.loads(pickle.dumps(result)).conf_int().equals(result.conf_int())


def test_a_value_from_each_groups_own_row_must_be_in_the_order_of_the_levels():
    table = LONG.assign(w=LONG.id.map({"a": 2.0, "b": 1.0, "c": 3.0})).set_axis(range(10, 16))
    for long in (table, table.reset_index(drop=True), table.set_axis(list("uvwxyz"))):
        y, first = pb.ragged(long.y, by=long.id), long.drop_duplicates("id")
        with pytest.raises(pb.DataError, match="from a row of 'c', and would be paired with 'a'"):
            mean_of(y, weights=first.w)
        for weights in (first.sort_values("id").w, long.groupby("id").w.first()):
            assert mean_of(y, weights=weights) == mean_of(y, weights=[2, 1, 3])


def test_items_are_not_paired_across_orders():
    def bind(other):
        X, chosen = pb.ragged(LONG[["y"]], by=LONG.id), pb.ragged(other.y > 3, by=other.id)
        return choice.bind({"X": X, "chosen": chosen})

    by_row = LONG.sort_values("id", kind="stable")
    for same in (by_row, by_row.reset_index()):
        assert bind(same)([0.3]) == bind(LONG)([0.3])
    with pytest.raises(pb.DataError, match="'X' and 'chosen' have the same pandas labels in diff"):
        bind(LONG[::-1])


def test_a_conditional_logit_on_threads_matches_numpy():
    random = np.random.default_rng(0)
    sizes = random.integers(2, 5, 40_000)
    by, X = np.repeat(np.arange(len(sizes)), sizes), random.normal(size=(sizes.sum(), 2))
    long = pd.DataFrame({"price": X[:, 0], "time": X[:, 1], "by": by})
    noisy = pd.Series(X @ [1.0, -0.5] + random.gumbel(size=len(X)))
    long["chosen"] = noisy == noisy.groupby(by).transform("max")
    mixed = long.sample(frac=1, random_state=0)
    data = {
        "X": pb.ragged(mixed[["price", "time"]], by=mixed.by),
        "chosen": pb.ragged(mixed.chosen, by=mixed.by),
    }
    result = pb.fit(choice, data, threads=2)
    odds = np.exp(X @ result.params["beta"])
    p = odds / np.bincount(by, odds)[by]
    assert result.loglik == pytest.approx(np.log(p[long.chosen]).sum())
    assert_allclose(X.T @ (long.chosen - p), 0, atol=1e-3)
    means = np.column_stack([np.bincount(by, p * x) for x in X.T])
    assert_allclose(np.linalg.inv(result.cov), (X.T * p) @ X - means.T @ means, 1e-7)
    assert "beta[price]" in repr(result)


def test_missing_items_raise_or_omit_their_row_or_pass_raw():
    cells = [[1.0, math.nan], None, [3.0, 5.0]]
    with pytest.raises(pb.DataError, match="has a missing value in 2 rows, first in row 0"):
        mean_of(pb.ragged(cells))
    assert mean_of(pb.ragged(cells), nan_policy="omit") == (4, 1)
    assert mean_of(pb.raw(pb.ragged(cells))) == mean_of(pb.ragged(pb.raw(cells))) == (3, 3)
    unlabelled = pb.ragged([1.0, 9.0, 3.0], by=["a", None, "b"])
    with pytest.raises(pb.DataError, match="`by` of column 'y' is missing in 1 row, row 1"):
        mean_of(unlabelled)
    assert mean_of(unlabelled, nan_policy="omit") == (2, 2)


def test_levels_and_limits_come_from_the_items_in_use():
    @pb.likelihood(a=pb.interval("y.min", "y.max", shape="item.levels"))
    def scored(y, item, a):
        return -((y - a[item]) ** 2).sum()

    y, by = [1.0, 2.0, 3.0, 6.0, math.nan, 99.0], [0, 0, 1, 1, 2, 2]
    data = {"y": pb.ragged(y, by), "item": pb.ragged(list("qrqrpq"), by)}
    assert_allclose(scored.bind(data, nan_policy="omit").constrain([-50, 50])["a"], [1, 6])
    found = pb.fit(scored, data, nan_policy="omit").summary()["estimate"]
    assert found.to_dict() == pytest.approx({"a[q]": 2, "a[r]": 4})


@pytest.mark.slow
def test_sampling_and_arviz():
    draws = pb.sample(subject, {"y": pb.ragged(VISITS)}, seed=0)
    assert_allclose([draws["mu"].mean(), draws["mu"].std()], [22 / 6, 6**-0.5], atol=0.04)
    tree = draws.to_datatree()
    assert tree.observed_data["y"].values.tolist() == [1, 2, 4, 3, 5, 7]
    assert tree.observed_data["y_length"].values.tolist() == [3, 0, 1, 2]
    assert_allclose(tree.log_likelihood["y"][..., 2], -0.5 * (3 - draws["mu"]) ** 2)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (VISITS, None, r"unequal length.*probad\.ragged"),
        (pb.ragged([1.0, 2.0]), None, "in row 0, is one value"),
        (pb.ragged(3.0), None, "must be a list of arrays"),
        (pb.ragged([]), None, "is empty"),
        (pb.ragged([[1.0], ["x"]]), None, "in row 1, is not a number"),
        (pb.ragged([np.ones((1, 2)), np.ones((2, 3))]), None, "only in its first axis"),
        (pb.ragged([1, math.inf], by=["a", "b"]), None, r"infinite value .*label 'b'"),
        (pb.ragged(LONG.y, by=[0, 1]), None, "one label for each item"),
        (pb.ragged(LONG.y, by=LONG.id[::-1]), None, "different pandas indexes"),
        (pb.ragged(LONG.y, by=LONG.id), np.ones(6), "into 3 rows, but weights has 6"),
        (pb.ragged(LONG.y, by=LONG.id), LONG.id.value_counts(), "labels of weights are 'a', 'c'"),
    ],
)
def test_bad_ragged_columns(y, weights, message):
    with pytest.raises(pb.DataError, match=message):
        subject.bind({"y": y}, weights=weights)


def test_what_takes_no_ragged_column():
    da = pytest.importorskip("dask.array")
    with pytest.raises(pb.DataError, match="different levels"):
        choice.bind({"X": pb.ragged([[1.0]], by=["a"]), "chosen": pb.ragged([1], by=["b"])})
    with pytest.raises(pb.DataError, match="a @model has no rows"):
        pb.model(mu=pb.real())(subject.__wrapped__).bind(pb.ragged(VISITS))
    with pytest.raises(pb.DataError, match=r"cannot be wrapped in probad\.ragged"):
        pb.fit("norm", pb.ragged(VISITS))
    for y, weights in ((pb.ragged(da.ones(2), by=[0, 1]), None), (pb.ragged(VISITS), da.ones(4))):
        with pytest.raises(pb.DataError, match="needs its data in memory"):
            subject.bind({"y": y}, weights=weights)


def test_fits_are_compared_only_on_the_same_items():
    whole = pb.fit(subject, {"y": pb.ragged(VISITS)})
    null = pb.fit(subject, {"y": pb.ragged(VISITS)}, fixed={"mu": 0})
    assert pb.lr_test(null, whole).statistic == pytest.approx(22**2 / 6)
    other = pb.fit(subject, {"y": pb.ragged([*VISITS[:3], [5.0, 8.0]])})
    with pytest.raises(ValueError, match="differ"):
        pb.lr_test(null, other)
