"""Columns wrapped in `raw`, and limits that are a column's extreme."""

import math

import numpy as np
import pandas as pd
import pytest

import probad as pb


@pb.likelihood(rate=pb.positive())
def lifetime(lower, upper, rate):
    """An exponential time, which is known to exceed `lower` if `upper` is open."""
    return (math.log(rate) if math.isfinite(upper) else 0.0) - rate * lower


@pb.likelihood(t0=pb.interval(0, "rt.min"))
def delayed(rt, t0):
    return math.log(rt - t0) - (rt - t0)


LOWER = np.array([1.0, 2.0, 3.0, 4.0, math.nan])
UPPER = [1.0, math.inf, None, 4.0, 5.0]
RT = pd.DataFrame({"rt": [3.0, 1.0, 2.5, 4.0, 2.0], "w": [1, 0, 1, 1, math.nan]})


def in_partitions(frame):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)


def upper_bound(model, data, **options):
    return model.bind(data, **options).constrain([50.0])["t0"]


@pytest.mark.parametrize("make", [list, lambda v: pd.array(v, "Float64"), "dask"])
def test_a_raw_column_passes_infinities_and_missing_values(make):
    upper = in_partitions(pd.Series(UPPER)) if make == "dask" else make(UPPER)
    result = pb.fit(lifetime, {"lower": LOWER, "upper": pb.raw(upper)}, nan_policy="omit")
    assert (result.params["rate"], result.n_omitted) == (pytest.approx(2 / 10), 1)
    with pytest.raises(pb.DataError, match=r"infinite.*probad\.raw"):
        pb.fit(lifetime, {"lower": LOWER, "upper": upper}, nan_policy="omit")


def test_a_raw_column_is_still_aligned_and_is_not_for_a_family():
    lower = pd.Series([1.0, 2.0], ["a", "b"])
    with pytest.raises(pb.DataError, match="different pandas indexes"):
        pb.fit(lifetime, {"lower": lower, "upper": pb.raw(lower[::-1])})
    with pytest.raises(pb.DataError, match=r"cannot be wrapped in probad\.raw"):
        pb.fit("norm", pb.raw(LOWER))


@pytest.mark.parametrize("place", [pd.DataFrame, in_partitions])
def test_a_limit_is_the_extreme_of_the_rows_in_use(place):
    assert upper_bound(delayed, place(RT)) == pytest.approx(1.0)
    assert upper_bound(delayed, place(RT), weights="w", nan_policy="omit") == pytest.approx(2.5)
    table = place(RT.assign(**{"half.rt": RT.rt / 8}))
    options = {"bounds": {"t0": (None, "half.rt.max")}}
    assert upper_bound(delayed, table, **options) == pytest.approx(0.5)
    assert delayed.bind(table, **options)([0.0]) == delayed.bind(RT, bounds={"t0": (0, 0.5)})([0.0])


def test_limits_of_a_whole_model_and_of_a_family():
    whole = pb.model(t0=pb.interval("rt.min", "rt.max"))(lambda rt, t0: 0.0)
    assert whole.bind({"rt": [2, math.nan, 5]}).constrain([0.0])["t0"] == 3.5
    for limit in ("rt.max", "x.max"):
        with pytest.warns(pb.ProbadWarning, match="at a bound, with loc = 4"):
            pb.fit("norm", RT.rt, bounds={"loc": (limit, None)})


@pytest.mark.parametrize(
    ("data", "bounds", "message"),
    [
        ({"rt": [-1.0, 2.0]}, {}, r"t0, declared between \(0, 'rt.min'\), needs lower < upper"),
        (RT, {"t0": (0, "rts.min")}, "Did you mean 'rt'"),
        (RT, {"t0": (0, "rt.mean")}, "or a column's extreme"),
    ],
)
def test_bad_limits(data, bounds, message):
    with pytest.raises(ValueError, match=message):
        delayed.bind(data, bounds=bounds)
