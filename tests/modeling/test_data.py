"""Data is read as it was meant, or refused with the reason. Nothing here compiles."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import probad as pb
from probad.modeling.data import Data
from probad.modeling.signature import Signature

ROW = Signature(lambda x, y, offset=0.5: 0.0)
GOOD = [1.0, 2.0, 3.0]


def read(data, weights=None):
    return Data(data, ROW, ROW.arguments, weights)


def column(values):
    return read({"x": values, "y": 1}).arguments["x"].values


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
    ],
)
def test_other_containers_are_converted(values, dtype):
    assert_array_equal(column(values), np.array(GOOD, dtype=dtype), strict=True)


def test_tables_are_matched_by_name_and_their_other_columns_ignored():
    frame = pd.DataFrame({"note": ["a", None], "y": [3, 4], "x": [1.0, 2.0]})
    for table in (frame, dict(frame), frame.to_records()):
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
        ([1.0, None], "not a number in 1 row, row 1 .*None"),
        ([1.0, 2.0, "<0.1"], "not a number in 1 row, row 2 .*'<0.1'"),
        (pd.Series(["1,5", "2"]), "not a number in 2 rows, first in row 0 .*'1,5'"),
        (pd.Series([1, None], dtype="Int64"), "1 row, row 1"),
        (np.ma.array(GOOD, mask=[0, 0, 1]), "masked in 1 row, row 2"),
        (pd.Series([5, 7], dtype="category"), "categorical"),
        (pd.to_datetime(["2020-01-01"]), "datetime64"),
        ([1 + 2j], "complex"),
        ([[1, 2], [3]], "unequal length"),
        ({1, 2}, "must be a number or an array"),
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
        (2.0, "one number for each row"),
        (pd.Series(GOOD, index=[2, 1, 0]), "different pandas indexes"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(pb.DataError, match=message):
        read(pd.DataFrame({"x": GOOD, "y": GOOD}), weights)
