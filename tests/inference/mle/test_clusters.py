"""Cluster-robust errors, against the textbook formula."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import probad as pb
from probad import distributions as d
from tests.inference.small_models import regression

RANDOM = np.random.default_rng(11)
N, G = 60, RANDOM.integers(9, size=60)
DESIGN = np.column_stack([np.ones(N), RANDOM.normal(size=(N, 2))])
Y = DESIGN @ [1, 2, 3] + RANDOM.normal(size=9)[G] + RANDOM.normal(size=N)
DATA, NAMES = {"X": DESIGN, "y": Y}, np.array([f"site {g}" for g in G])
W = RANDOM.integers(4, size=N) * (G != 0)


def liang_zeger(design=DESIGN, y=Y, groups=G, weights=1.0):
    bread = np.linalg.inv(design.T * weights @ design)
    residuals = y - design @ (bread @ (design.T * weights @ y))
    sums = np.eye(9)[groups].T @ (design * (weights * residuals)[:, None])
    return bread @ sums.T @ sums @ bread


def error_of_mean(rows):
    return np.sqrt(liang_zeger(DESIGN[rows, :1], Y[rows], G[rows])).item()


@pytest.mark.parametrize(
    "labels",
    [
        G,
        G / 7,
        NAMES,
        [*NAMES],
        [(g // 3, str(g % 3)) for g in G],
        [g if g % 2 else str(g + 1) for g in G.tolist()],
        pd.Series(NAMES, dtype="category"),
        pd.to_datetime(G, unit="D"),
        pl.Series(NAMES),
        da.from_array(NAMES, 25),
    ],
    ids=lambda labels: type(labels).__name__,
)
def test_labels_of_any_type(labels):
    result = pb.fit(regression, DATA, cluster=labels)
    assert result.cov.to_numpy() == approx(liang_zeger())
    assert "sandwich errors from 9 clusters" in repr(result)


@pytest.mark.parametrize(("kind", "factor"), [("frequency", 1), ("sampling", 1e6)])
def test_weights(kind, factor):
    result = pb.fit(regression, DATA | {"g": G}, cluster="g", weights=factor * W, weight_kind=kind)
    assert result.cov.to_numpy() == approx(liang_zeger(weights=W))
    assert "from 8 clusters" in repr(result)


def test_a_row_for_each_cluster_is_the_sandwich_even_with_a_prior():
    prior = {"loc": d.norm(5, 0.3)}
    found = pb.fit(d.norm, Y, prior=prior, cluster=np.arange(N))
    assert found.stderr == approx(pb.fit(d.norm, Y, prior=prior, cov="sandwich").stderr)


@pytest.mark.parametrize("labels", [NAMES, G + 2**40])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_labels_follow_the_rows_that_are_omitted(labels, is_lazy):
    table = pd.DataFrame({"y": Y, "site": pd.Series(labels, dtype=object)})
    table.loc[[3, 40], "y"], table.loc[7, "site"] = np.nan, None

    def part(start):  # integers become floats only where one is missing
        return pd.DataFrame(table[start : start + 20].to_dict("list"), range(start, start + 20))

    data = dd.from_map(part, [0, 20, 40], enforce_metadata=False) if is_lazy else table
    result = pb.fit(d.norm, data, cluster="site", nan_policy="omit")
    assert result.n_omitted == 3
    assert result.stderr["loc"] == approx(error_of_mean(table.dropna().index))
    with pytest.raises(pb.DataError, match=r"cluster \(column 'site'\) is missing.*in 1 row"):
        pb.fit(d.norm, data.fillna({"y": 0.0}), cluster="site")


def test_censored_data_on_partitions_with_labels_in_memory():
    ends = np.minimum(Y, 4), np.where(Y < 4, Y, np.inf)
    result = pb.fit(d.norm, pb.Censored(*(da.from_array(e, 25) for e in ends)), cluster=NAMES)
    plain = pb.fit(d.norm, pb.Censored(*ends))
    influences = plain.scores().groupby(G).sum() @ plain.cov
    assert result.cov.to_numpy() == approx((influences.T @ influences).to_numpy())


def test_saving_and_pickling(tmp_path):
    result = pb.fit(d.norm, Y, cluster=G)
    result.save(tmp_path / "fit")
    for copy in (pb.load(tmp_path / "fit"), pickle.loads(pickle.dumps(result))):
        assert repr(copy) == repr(result)
        assert copy.coef_table().stderr["loc", ""] == approx(error_of_mean(slice(None)))


def test_too_few_clusters_are_a_problem():
    with pytest.raises(pb.DataError, match="in one cluster"):
        pb.fit(regression, DATA, cluster=G == 0, weights=W)
    for prior in (None, {"beta": d.norm(0, 1)}):
        with pytest.warns(pb.ProbadWarning, match="3 clusters are too few"):
            result = pb.fit(regression, DATA, cluster=G % 3, prior=prior)
        assert [len(problem.parameters) for problem in result.problems] == [3]


def test_effects_of_single_clusters_are_named_and_the_others_keep_their_errors():
    design = np.column_stack([DESIGN[:, 1], np.eye(9)[G]])
    with pytest.warns(pb.ProbadWarning, match="depends on one cluster"):
        result = pb.fit(regression, {"X": design, "y": Y}, cluster=G)
    assert result.problems[0].parameters == tuple(f"beta[{k}]" for k in range(1, 10))
    assert result.stderr["beta"][0] ** 2 == approx(liang_zeger(design)[0, 0])


def test_refusals():
    whole = pb.model(loc=pb.real())(lambda x, loc: -((x - loc) ** 2).sum())
    series = pd.Series(Y)
    for model, data, options, message in [
        (whole, Y, {"cluster": G}, "no rows for cluster"),
        (d.norm, Y, {"cluster": G, "cov": "hessian"}, "implies the sandwich"),
        (d.norm, Y, {"cluster": G[1:]}, "cluster has 59"),
        (d.norm, Y, {"cluster": np.column_stack([G, G])}, "one label for each row"),
        (d.norm, Y, {"cluster": [[g] for g in G]}, "one label for each row"),
        (d.norm, Y, {"cluster": [np.nan, *NAMES[1:]]}, "cluster is missing"),
        (d.norm, Y, {"cluster": np.ma.masked_equal(G, 0)}, "cluster is missing"),
        (d.norm, series, {"cluster": pd.Series(G)[::-1]}, "different pandas indexes"),
        (d.norm, {"y": Y, "site": G}, {"cluster": "sit"}, "Did you mean 'site'"),
        (d.norm, stats.CensoredData(Y), {"cluster": G}, "sorts its rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            pb.fit(model, data, **options)
