"""Data is read as it was meant, or refused with the reason. Nothing here compiles."""

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import probad as pb
from probad.data.dataset import Data
from probad.data.location import Location
from probad.data.signature import Signature

ROW = Signature(lambda x, y, offset=0.5: 0.0)
GOOD = [1.0, 2.0, 3.0]


def read(data, weights=None, **options):
    return Data(data, ROW, ROW.arguments, weights, **options)


def column(values):
    """Read a column as if it were too large to copy."""
    return read({"x": values, "y": 1}, location=Location(copy_limit=0)).arguments["x"].values


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i2", "u1", "?"])
def test_native_arrays_are_read_in_place(dtype):
    values = np.arange(10).astype(dtype)[::2]
    assert column(values).dtype == dtype and np.shares_memory(column(values), values)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ((1, 2, 3), "i8"),
        (range(1, 4), "i8"),
        (np.array([1, 2, 3], dtype=object), "i8"),
        (pd.Series([1, 2, 3], dtype="Int64"), "i8"),
        ([Decimal(1), 2, 3.0], "f8"),
        (np.array(GOOD, dtype=">f8"), "f8"),
        (np.array(GOOD, dtype="f2"), "f8"),
        (np.ma.array(GOOD), "f8"),
        (np.array(GOOD, dtype=np.longdouble), "f8"),
        (np.array([(0, v) for v in GOOD], dtype="u1,f8")["f1"], "f8"),
        (pd.Index([1, 2, 3]), "i8"),
        (pd.array(GOOD), "f8"),
        (pd.Series(GOOD, dtype="Sparse[float]"), "f8"),
        (pd.Series([1, 2, 3], dtype="uint8[pyarrow]"), "u1"),
        (pd.Series(map(Decimal, "123"), dtype=pd.ArrowDtype(pa.decimal128(5, 2))), "f8"),
        (pl.Series([1, 2, 3], dtype=pl.Int128), "i8"),
        (pl.Series(list(map(Decimal, "123"))), "f8"),
        (pa.array(np.array(GOOD, dtype="f2")), "f8"),
        (pa.chunked_array([[1], [2, 3]]), "i8"),
    ],
)
def test_other_containers_are_converted(values, dtype):
    assert_array_equal(column(values), np.array(GOOD, dtype=dtype), strict=True)
    assert column(values).flags.aligned


@pytest.mark.parametrize(
    "hold",
    [lambda x: pd.Series(x, copy=False), np.ma.array, pl.Series, pa.array],
)
def test_float64_stays_where_its_container_has_it(hold):
    held = hold(np.arange(5.0))
    assert np.shares_memory(column(held), np.asarray(held))


@pytest.mark.parametrize("dtype", ["f8", "f4", "u2"])
def test_memory_maps_are_not_copied(tmp_path, dtype):
    mapped = np.memmap(tmp_path / "map", dtype=dtype, mode="w+", shape=(4, 2))
    data = read({"x": mapped, "y": mapped[:, 0]}, nan_policy="omit")
    assert all(np.shares_memory(data.arguments[name].values, mapped) for name in "xy")


@pytest.mark.parametrize("values", [np.array([1, 2**63], dtype="u8"), [1, 2**64]])
def test_integers_beyond_int64_become_floats(values):
    assert_array_equal(column(values), np.array([1.0, float(values[1])]), strict=True)


@pytest.mark.parametrize(
    "block",
    [
        pd.DataFrame({"a": [True, False], "b": pd.array([2, 3]), "c": [0.5, 1.5]}),
        pd.DataFrame([[1, 2, 0.5], [0, 3, 1.5]], columns=list("aab"), dtype=float),
        pl.DataFrame({"a": [True, False], "b": [2, 3], "c": [0.5, 1.5]}),
        pa.table({"a": [1, 0], "b": [2, 3], "c": [0.5, 1.5]}),
        pl.Series(np.array([[1, 2, 0.5], [0, 3, 1.5]])),
        pa.array([[1, 2, 0.5], [0, 3, 1.5]], pa.list_(pa.float64(), 3)),
        np.array([(1, 2, 0.5), (0, 3, 1.5)], dtype="?,>i4,f4"),
    ],
)
def test_a_block_of_columns_is_a_matrix(block):
    assert_array_equal(column(block), np.array([[1, 2, 0.5], [0, 3, 1.5]]), strict=True)


def test_numpy_data_imports_no_table_library():
    code = (
        "import sys, probad\n"
        "probad.Censored([1, None], (2, 3))\n"
        "assert not {'narwhals', 'pandas', 'polars', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_tables_are_matched_by_name_and_their_other_columns_ignored():
    frame = pd.DataFrame({"note": ["a", None], "y": [3, 4], "x": [1.0, 2.0]})
    arrow = pa.table(frame)
    others = pl.DataFrame(arrow), arrow, arrow.to_batches()[0]
    levels = pd.concat(dict(frame), axis=1).set_axis([list(frame), [""] * 3], axis=1)
    for table in (frame, dict(frame), frame.to_records(), levels, *others):
        data = read(table)
        assert_array_equal(data.arguments["y"].values, [3, 4])
        assert (data.nobs, data.arguments["offset"].value) == (2, 0.5)


def test_scalars_and_shared_arrays_go_whole_and_may_be_infinite():
    data = read({"x": GOOD, "y": pb.shared([0, np.inf]), "offset": np.float32("inf")})
    assert_array_equal(data.arguments["y"].value, [0, np.inf])
    assert (data.nobs, data.arguments["offset"].value) == (3, np.inf)


def test_finite_values_whose_sum_overflows_are_accepted():
    assert column(np.full(4, 1e308)).shape == (4,)


def test_bad_rows_are_counted_across_blocks():
    values = np.zeros((100_000, 2))
    values[[40_000, 40_000, 99_999], [0, 1, 1]] = np.nan
    with pytest.raises(
        pb.DataError, match=r"'x' is NaN \(missing\) in 2 rows, first in row 40000 "
    ):
        column(values)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, np.inf, -np.inf], "infinite in 2 rows, first in row 1"),
        ([], "is empty"),
        ([1.0, None, np.nan], "missing .* in 2 rows, first in row 1 .*nan_policy"),
        (pd.Series([1, None], list("ab"), "Int64"), r"row 1 \(counting from 0; index label 'b'\)"),
        (np.ma.array(GOOD, mask=[0, 0, 1]), r"masked\) in 1 row, row 2"),
        (list(np.ma.array([GOOD, GOOD], mask=[[0, 0, 0], [0, 1, 0]])), "1 row, row 1"),
        (np.array([1, "1e4000"], dtype=np.longdouble), "infinite in 1 row, row 1"),
        ([1.0, 2.0, "<0.1"], "not a number in 1 row, row 2 .*'<0.1'.*Censored"),
        (pd.Series(["2", None, "1,5", "2,5"]), "2 rows, first in row 2 .*'1,5'.*decimal comma"),
        (pl.Series(["0.2", "n.d."]), "row 1 .*Censored"),
        (pa.array(["1", "1,500"]), "row 1 .*decimals or thousands"),
        (np.array([b"1", b"1,500.5"]), "row 1 .*'1,500.5'.*digits are grouped"),
        (["1.5", "2"], "written as text in 2 rows, first in row 0 .*to_numeric"),
        ([1, "N/A"], "row 1 .*missing value"),
        ([1, "12 kg"], "row 1 .*units"),
        ([1, "−3"], "row 1 .*minus sign"),
        (["male", "female"], "row 0 .*codes.*get_dummies"),
        (["31.12.2020"], "pd.to_datetime.*elapsed"),
        (pd.Series([5, 7], dtype="category"), "categorical in 2 rows, first in row 0 .*: 5.*codes"),
        (pl.Series(["a"], dtype=pl.Categorical), "categorical"),
        (pa.array([5, 7]).dictionary_encode(), "categorical"),
        (
            pd.Series(pd.arrays.ArrowExtensionArray(pa.array([5]).dictionary_encode())),
            "categorical",
        ),
        (pd.DataFrame({"a": [1], "b": pd.Categorical([5])}), "'x', at 'b', is categorical"),
        (pd.to_datetime([None, "2020-01-01"]), "row 1 .*2020-01-01.*dates.*elapsed"),
        (pd.Series(pd.to_datetime(["2020-01-01"], utc=True)), "row 0 .*dates"),
        (pd.period_range("2020", periods=2, freq="Y"), "row 0 .*dates"),
        (pl.Series([datetime.date(2020, 1, 1)]), "row 0 .*dates"),
        (pd.to_timedelta([1], "D"), "row 0 .*durations"),
        ([1.5, np.timedelta64(1, "D")], "row 1 .*durations"),
        (pa.array([datetime.timedelta(1)]), "row 0 .*durations"),
        ([1, 1 + 2j], "not a real number in 1 row, row 1 .*complex"),
        ([[1, 2], [3, 4], [5]], r"unequal length.* row 2 .*\[5\]"),
        (pd.Series([[1, 2], [3, 4]]), "row 0 .*np.stack"),
        (pl.Series([[1, 2], [3]]), "row 0 .*explode"),
        (pl.LazyFrame({"a": [1]}), r"LazyFrame.*collect\(\)"),
        ([{"x": 1.0}], "row 0 .*pd.DataFrame"),
        ({1, 2}, "must be a number or an array.*Make a list"),
        ("heights.csv", "not 'heights.csv'. Pass the values"),
        (np.nan, "NaN"),
        (pb.shared([1, np.nan]), "shared 'x' is NaN"),
    ],
)
def test_bad_columns(values, message):
    with pytest.raises(pb.DataError, match=message):
        column(values)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": GOOD, "y": [1.0]}, "unequal lengths: 'x' has 3, 'y' has 1 rows.*shared"),
        ({"x": GOOD, "Y": GOOD}, "'y' .* neither a parameter nor in the data.*Did you mean 'Y'"),
        (GOOD, "'y' .* neither a parameter nor in the data"),
        (None, "'x' .* neither a parameter nor in the data"),
        (pd.DataFrame([GOOD], columns=["x", "y", "x"]), "2 columns named 'x'"),
        ({"x": pd.Series(GOOD), "y": pd.Series(GOOD)[::-1]}, "different pandas indexes"),
        (pl.LazyFrame({"x": GOOD, "y": GOOD}), r"LazyFrame.*collect\(\)"),
        (pa.table([GOOD, GOOD], names=["x", "x"]), "names of their own"),
    ],
)
def test_bad_tables(data, message):
    with pytest.raises(pb.DataError, match=message):
        read(data)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "negative in 1 row, row 1"),
        ([1, np.nan, 1], "weights is NaN"),
        ([0, 0, 0], "All weights are zero"),
        ([1, 1], "weights has 2 rows"),
        ("Y", "weights names 'Y', but the data's columns are: x, y. Did you mean 'y'"),
        (2.0, "one number for each row"),
        (pd.Series(GOOD, index=[2, 1, 0]), "different pandas indexes"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(pb.DataError, match=message):
        read(pd.DataFrame({"x": GOOD, "y": GOOD}), weights)
