"""A fit to Dask data is the fit to the same data in memory."""

import math
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import polygamma

import probad as pb
from probad import distributions as d
from tests.data.dask.cases import (
    POSITIVE,
    SIZES,
    TABLE,
    WEIGHTS,
    N,
    X,
    Y,
    array,
    assert_same_fit,
    bits,
    flat,
    frame,
    line,
    of_unknown_size,
    regression,
)

OTHER_SIZES = (300, 0, 699, 1)
MATRIX = pd.DataFrame(X, columns=["one", "u", "v"])

MATRICES = {
    "alike": lambda: (array(Y), array(X)),
    "cut along columns": lambda: (array(Y), da.from_array(X, (SIZES, (2, 1)))),
    "cut differently": lambda: (array(Y), array(X, OTHER_SIZES)),
    "unknown sizes": lambda: (of_unknown_size(Y), of_unknown_size(X)),
    "unknown and different": lambda: (of_unknown_size(Y), of_unknown_size(X, OTHER_SIZES)),
    "as many but different": lambda: (of_unknown_size(Y), of_unknown_size(X, SIZES[::-1])),
    "tables": lambda: (frame(TABLE).y, frame(MATRIX, OTHER_SIZES)),
    "a Series and an array": lambda: (frame(TABLE).y, frame(MATRIX).to_dask_array()),
    "one in memory": lambda: (Y.tolist(), array(X)),
    "a column of shape (n, 1)": lambda: (array(Y[:, None]), array(X)),
    "xarray": lambda: (xr.DataArray(array(Y)), xr.DataArray(array(X))),
}


@pytest.mark.parametrize("name", MATRICES)
def test_a_vector_parameter_is_that_of_least_squares(name):
    y, matrix = MATRICES[name]()
    result = pb.fit(regression, {"y": y, "X": matrix})
    np.testing.assert_allclose(result.params["beta"], np.linalg.lstsq(X, Y)[0], rtol=1e-12)
    np.testing.assert_allclose(result.cov, np.linalg.inv(X.T @ X), rtol=1e-11)
    assert result.nobs == N


@pytest.mark.parametrize("method", ["newton-cg", "lbfgs"])
def test_methods_without_a_hessian(method):
    result = pb.fit(regression, {"y": array(Y), "X": array(X)}, method=method)
    np.testing.assert_allclose(result.params["beta"], np.linalg.lstsq(X, Y)[0], rtol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"weights": "w", "weight_kind": "sampling"},
        {"cov": "sandwich", "prior": {"b": d.norm(0, 0.1)}},
        {"fixed": {"a": 1.0}, "bounds": {"b": (-5, 0)}, "threads": 2},
    ],
    ids=lambda options: "-".join(options),
)
def test_options(options):
    assert_same_fit(pb.fit(line, frame(TABLE), **options), pb.fit(line, TABLE, **options))


def test_other_tables_and_weights():
    expected, lazy = pb.fit(line, TABLE, weights="w"), frame(TABLE)
    records = array(TABLE[["y", "x", "w"]].to_records(index=False).view(np.ndarray))
    dataset = xr.Dataset({name: ("row", array(TABLE[name].to_numpy())) for name in "yxw"})
    for data, weights in [
        (lazy, lazy.w),
        (lazy, array(WEIGHTS.astype(np.int8), OTHER_SIZES)),
        (lazy, WEIGHTS),
        (TABLE, array(WEIGHTS)),
        ({"y": lazy.y, "x": lazy.x, "w": lazy.w}, "w"),
        (records, "w"),
        (dataset, "w"),
    ]:
        assert_same_fit(pb.fit(line, data, weights=weights), expected)


def test_parquet_files_are_read_once_a_pass_and_only_in_part(tmp_path, monkeypatch):
    import pyarrow.parquet as pq

    frame(TABLE, OTHER_SIZES).to_parquet(tmp_path)
    lazy, reads, original = dd.read_parquet(tmp_path), [], pq.ParquetFile.read

    def read(self, columns=None, **options):
        reads.append(sorted(set(columns) & set(TABLE)))
        return original(self, columns, **options)

    monkeypatch.setattr(pq.ParquetFile, "read", read)
    for data in (lazy, {"y": lazy.y, "x": lazy.x}):
        reads.clear()
        line.bind(data)
        assert reads == [["x", "y"]] * len(OTHER_SIZES)
        assert_same_fit(pb.fit(line, data), pb.fit(line, TABLE))


def test_missing_values_are_omitted():
    table = TABLE.assign(x=pd.array(TABLE.x, dtype="Float64"))
    table.loc[[3, 130, 999], "y"] = table.loc[[3, 531], "x"] = table.loc[700, "w"] = np.nan
    options = {"weights": "w", "nan_policy": "omit"}
    result = pb.fit(line, frame(table), **options)  # which empties the partition of row 130
    assert_same_fit(result, pb.fit(line, table, **options))
    assert result.n_omitted == 5


def test_masks_survive_the_joining_of_blocks():
    masked = np.ma.array(X, mask=np.equal.outer(np.arange(N), [-1, -1, 600]))
    data = {"y": array(Y), "X": da.from_array(masked, (SIZES, 1))}
    result, kept = pb.fit(regression, data, nan_policy="omit"), np.arange(N) != 600
    np.testing.assert_allclose(result.params["beta"], np.linalg.lstsq(X[kept], Y[kept])[0])


def test_integers_in_one_partition_and_floats_in_another():
    parts = [pd.Series([1, 2, 4]), pd.Series([0.5, 3.25]), pd.Series([], dtype=object)]
    data = dd.from_map(lambda part: part, parts, meta=parts[0], enforce_metadata=False)
    assert pb.fit("norm", data).params["loc"] == pytest.approx(2.15, rel=1e-12)


def test_numbers_shared_arrays_once_and_shapes_from_the_data():
    @pb.likelihood(once=lambda rate: -rate.sum(), rate=pb.positive(shape="K"))
    def events(group, efficiency, scale, rate):
        return math.log(scale * efficiency[group] * rate[group])

    groups, efficiency = WEIGHTS.astype(np.uint8), np.array([0.5, 0.6, 0.7, 0.8])
    data = {"group": array(groups), "efficiency": pb.shared(efficiency), "K": 4}
    result = pb.fit(events, data | {"scale": frame(pd.Series(np.full(N, 2.0))).mean()})
    counts = np.bincount(groups)
    np.testing.assert_allclose(result.params["rate"], counts, rtol=1e-10)
    assert result.loglik == pytest.approx(counts @ np.log(2 * efficiency * counts) - N, rel=1e-12)


@pytest.mark.parametrize(("shape", "size"), [("y", N - 1), ("other", N), ("other.1", 3)])
def test_a_shape_counts_all_rows_and_not_those_of_the_sample(shape, size):
    model = pb.likelihood(z=pb.real(shape=shape))(lambda y, z: y * z[0])
    data = {"y": array(np.where(np.arange(N) == 5, np.nan, Y)), "other": of_unknown_size(X)}
    assert model.bind(data, nan_policy="omit").dim == size


FAMILIES = {
    "by name": ("gamma", POSITIVE),
    "truncated": (d.truncated(d.expon, 0.1), POSITIVE + 0.1),
    "mixture": (d.mixture(d.norm, d.norm), np.where(WEIGHTS > 2, X[:, 1] + 8, X[:, 1] / 2)),
    "categorical": (d.categorical, WEIGHTS),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_families(name):
    family, values = FAMILIES[name]
    lazy = array(values, OTHER_SIZES)
    assert_same_fit(pb.fit(family, lazy), pb.fit(family, values))


def test_censored_values():
    time = np.minimum(POSITIVE, 9.0)
    upper, lazy = np.where(POSITIVE < 9, time, np.nan), frame(pd.Series(time))
    result = pb.fit("expon", pb.Censored(lazy, lazy.where(lazy < 9)))
    assert result.params["scale"] == pytest.approx(time.sum() / (time < 9).sum(), rel=1e-11)
    assert_same_fit(pb.fit("expon", pb.Censored(array(time), upper)), result)
    expected = pb.fit("expon", pb.Censored(np.minimum(time, 8.0), 9.0))
    assert_same_fit(pb.fit("expon", pb.Censored(lazy.clip(upper=8.0), 9.0)), expected)


def test_a_start_from_a_sample_leads_to_the_same_fit():
    random = np.random.default_rng(0)
    values = np.sort(random.gamma(3.0, 2.0, 60_000))  # so that no partition is typical
    result = pb.fit("gamma", array(values, (50_000, 9_000, 999, 1)))
    assert result.params == pytest.approx(pb.fit("gamma", values).params, rel=1e-12)
    a, scale = result.params["a"], result.params["scale"]
    information = np.array([[polygamma(1, a), 1 / scale], [1 / scale, a / scale**2]]) * len(values)
    # As in any fit, the Hessian is that before the last step, which depends on the start.
    np.testing.assert_allclose(result.cov, np.linalg.inv(information), rtol=1e-6)


def test_intervals_and_derived_quantities():
    found, expected = pb.fit(line, frame(TABLE, OTHER_SIZES)), pb.fit(line, TABLE)
    for ask in (
        lambda result: result.conf_int("sigma", method="profile"),
        lambda result: result.derived(lambda a, b: a / b),
    ):
        np.testing.assert_allclose(ask(found), ask(expected), rtol=1e-9)


@pytest.mark.parametrize(
    ("table", "options", "code"),
    [(TABLE.assign(x=1.0), {}, "not_identified"), (TABLE, {"bounds": {"b": (0, 1)}}, "at_bound")],
)
def test_problems(table, options, code):
    with pytest.warns(pb.ProbadWarning):
        found, expected = (pb.fit(line, t, **options) for t in (frame(table, (600, 400)), table))
    assert [(p.code, p.parameters) for p in found.problems] == [
        (code, expected.problems[0].parameters)
    ]
    assert found.stderr["sigma"] == pytest.approx(expected.stderr["sigma"], rel=1e-6)


def test_laplace():
    prior = {"a": d.norm(0, 5), "b": d.norm(0, 5), "sigma": d.norm(0, 5)}
    found, expected = (pb.laplace(line, t, prior=prior) for t in (frame(TABLE), TABLE))
    np.testing.assert_allclose(flat(found.mode), flat(expected.mode), rtol=1e-12)
    np.testing.assert_allclose(found.cov, expected.cov, rtol=1e-9)
    assert found.log_evidence == pytest.approx(expected.log_evidence, rel=1e-13)
    assert found.pareto_k == pytest.approx(expected.pareto_k, abs=1e-9)


def test_a_bound_model_ignores_a_later_change_in_its_function():
    shift = 0.0
    bound = pb.likelihood(a=pb.real())(lambda y, a: a * y + shift).bind(array(Y))
    assert bound([2.0]) == pytest.approx(2 * Y.sum(), rel=1e-13)
    shift = 1.0
    assert bound([2.0]) == pytest.approx(2 * Y.sum(), rel=1e-13)


def test_threads_give_the_same_bits():
    expected = bits(pb.fit(line, frame(TABLE)))
    for workers in (2, 5):
        with dask.config.set(scheduler="threads", num_workers=workers):
            assert bits(pb.fit(line, frame(TABLE))) == expected


def test_saving_and_pickling(tmp_path):
    result = pb.fit(line, frame(TABLE, OTHER_SIZES), weights="w")
    result.save(tmp_path / "fit.probad")
    assert bits(pb.load(tmp_path / "fit.probad")) == bits(result)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.conf_int("a", method="profile").equals(result.conf_int("a", method="profile"))


@pytest.mark.parametrize(("size", "title"), [(500, "norm"), (20_000, "sample of 8,00")])
def test_a_plot_says_when_it_is_of_a_sample(size, title):
    import matplotlib.pyplot as plt

    figure = pb.fit("norm", da.random.default_rng(0).normal(size=size, chunks=size // 2)).plot()
    plt.close(figure)
    assert title in figure.get_suptitle()
    assert ("sample" in figure.get_suptitle()) == (size > 8000)
