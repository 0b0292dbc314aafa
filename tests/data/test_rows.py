"""Which rows belong together, which are omitted, and what they are called. Nothing compiles."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import probad as pb
from probad.data.dataset import Data
from probad.data.row_names import RowNames
from probad.data.signature import Signature

ROW = Signature(lambda x, y: 0.0)
FRAME = pd.DataFrame({"x": np.arange(6.0), "y": np.arange(6) % 2, "w": np.arange(1.0, 7)})
TWICE = pd.concat([FRAME[:3], FRAME[:3]])


def read(data, weights=None, **options):
    return Data(data, ROW, ROW.arguments, weights, **options)


def omit(data, weights=None):
    return read(data, weights, nan_policy="omit")


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (FRAME[FRAME.y == 1], FRAME, r"has 3 rows and .* has 6\. .*\.loc"),
        (FRAME[FRAME.y == 1], FRAME[:3], "row 0 has the labels 1 and 0.*align"),
        (FRAME, FRAME.iloc[[0, 1, 2, 3, 5, 4]], r"row 4 has the labels 4 and 5\. .*\.loc"),
        (TWICE, TWICE.sort_index(), "row 1 has the labels 1 and 0. Labels repeat"),
        (TWICE, FRAME, "Labels repeat"),
    ],
)
@pytest.mark.parametrize(
    "pair",
    [
        lambda a, b: read(a, b.w),
        lambda a, b: omit(a, b[["w"]]),
        lambda a, b: read({"x": a.x, "y": b[["y", "w"]]}),
        lambda a, b: read({"x": a.x, "y": b.y}, has_rows=False),
        lambda a, b: pb.Censored(a.x, b.w),
        lambda a, b: pb.fit("norm", a.x, weights=b.w),
        lambda a, b: pb.fit("norm", a[["x"]], weights=b.w),
        lambda a, b: pb.fit("norm", pb.Censored(a.x, np.inf), weights=b.w),
    ],
)
def test_another_index_is_never_paired_by_position(pair, first, second, message):
    with pytest.raises(pb.DataError, match=f"different pandas indexes.*{message}"):
        pair(first, second)


def test_the_same_labels_pair_up_even_if_they_repeat_or_are_stored_otherwise():
    assert read(TWICE, TWICE.w).nobs == 12
    assert read(FRAME, FRAME.w.set_axis(pd.Index(range(6), dtype="Int64"))).nobs == 21
    assert read(FRAME[FRAME.y == 1], [1, 1, 2]).nobs == 4


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (FRAME.x[FRAME.y == 0], FRAME.x[FRAME.y == 1]),
        (FRAME.x[1:], pd.Series([0.1, 0.2])),
        (FRAME.x, FRAME.groupby("w").x.mean()[:2]),
    ],
)
def test_a_model_may_take_series_of_different_things(x, y):
    assert_array_equal(read({"x": x, "y": y}, has_rows=False).arguments["y"].value, y)


def test_a_model_receives_missing_numbers_as_nan():
    data = read(
        {"x": pl.Series([1, None]), "y": np.ma.array([1.0, 2], mask=[0, 1])}, has_rows=False
    )
    assert_array_equal([each.value for each in data.arguments.values()], [[1, np.nan]] * 2)
    with pytest.raises(pb.DataError, match=r"'x' is missing .* row 1"):
        read({"x": [True, None], "y": 1}, has_rows=False)


GAPS = {
    "x": [0.0, None, 2.0, 3.0, 4.0],
    "y": [0, 1, 2, None, 2**60 + 1],
    "w": [None, 1.0, 2.0, 3.0, 4.0],
    "unused": [None] * 5,
}


@pytest.mark.parametrize(
    "table",
    [
        GAPS,
        pd.DataFrame({name: pd.array(values) for name, values in GAPS.items()}),
        pa.table(GAPS).to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame(GAPS),
        pa.table(GAPS),
        np.ma.array(
            [tuple(v or 0 for v in row) for row in zip(*GAPS.values(), strict=True)],
            mask=[tuple(v is None for v in row) for row in zip(*GAPS.values(), strict=True)],
            dtype=list(zip(GAPS, ["f8", "i8", "f8", "f8"], strict=True)),
        ),
    ],
)
def test_omit_drops_rows_across_the_columns_used_and_integers_stay_exact(table):
    data = omit(table, "w")
    assert_array_equal(data.arguments["x"].values, [2.0, 4.0], strict=True)
    assert_array_equal(data.arguments["y"].values, [2, 2**60 + 1], strict=True)
    assert (data.weights.tolist(), data.nobs, data.n_omitted) == ([2, 4], 6, 3)
    assert data.size("x", "beta") == 2


@pytest.mark.parametrize(
    "block",
    [
        np.array([[1, 2], [0, np.nan], [1, 3]]),
        pd.DataFrame({"a": pd.array([True, None, True]), "b": [2.0, 0.0, 3.0]}),
        pl.DataFrame({"a": [True, None, True], "b": [2, 0, 3]}),
        pl.Series([[1, 2], None, [1, 3]], dtype=pl.Array(pl.Int64, 2)),
    ],
)
def test_omit_drops_a_matrix_row_with_one_gap(block):
    assert_array_equal(omit({"x": block, "y": 1}).arguments["x"].values, [[1, 2], [1, 3]])


@pytest.mark.parametrize(
    ("data", "weights", "message"),
    [
        ({"x": [np.nan, 1, np.inf], "y": 1}, None, "infinite in 1 row, row 2 .*only missing"),
        ({"x": [np.nan, 1, 2], "y": 1}, [-1, 1, -1], "negative in 1 row, row 2 "),
        ({"x": [np.nan, 1], "y": [1, None]}, None, "All 2 rows .*'x' in 1, 'y' in 1"),
        ({"x": [np.nan, 1], "y": 1}, [1, 0], "All weights are zero"),
        ({"x": [1, 2], "y": pb.shared([1, None])}, None, "shared 'y' is NaN"),
        ({"x": [1, 2], "y": pd.NA}, None, "'y' is NaN"),
        ({"x": [None, "<1"], "y": 1}, None, "not a number in 1 row, row 1"),
    ],
)
def test_errors_that_omit_does_not_remove(data, weights, message):
    with pytest.raises(pb.DataError, match=message):
        omit(data, weights)


def test_an_unknown_policy_is_refused():
    with pytest.raises(ValueError, match='"raise" or "omit", not \'propagate\''):
        read(FRAME, nan_policy="propagate")


def test_rows_in_use_map_to_their_original_positions():
    is_omitted = np.random.default_rng(0).random(200) < 0.5
    rows, kept = RowNames(omitted=np.flatnonzero(is_omitted)), np.flatnonzero(~is_omitted)
    assert [rows.position(row) for row in range(len(kept))] == kept.tolist()


@pytest.mark.parametrize(
    ("index", "name"),
    [
        (pd.RangeIndex(3), "row 2"),
        (pd.Index([5, 6, 7]), "row 2 (index label 7)"),
        (pd.MultiIndex.from_product([["a"], [1, 2, 3]]), "row 2 (index label ('a', 3))"),
        (pd.date_range("2020", periods=3), "row 2 (index label 2020-01-03 00:00:00)"),
    ],
)
def test_a_label_is_given_where_it_is_not_the_position(index, name):
    assert RowNames(index, np.array([0])).name(1) == name


def test_an_error_about_rows_has_fields_that_survive_pickling():
    with pytest.raises(pb.DataError) as caught:
        omit({"x": [np.nan, 1, np.inf, np.inf], "y": np.ones(4)})
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.problem, error.first_row, error.row_count) == ("Column 'x' is infinite", 2, 2)
    assert str(error) == str(caught.value) and str(error).endswith(error.detail)
