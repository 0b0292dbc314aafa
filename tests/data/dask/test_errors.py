"""Bad Dask data gets the message that it would get in memory, and nothing gathers it."""

import itertools

import dask
import dask.array as da
import dask.bag
import numpy as np
import pandas as pd
import pytest

import probad as pb
from probad import distributions as d
from tests.data.dask.cases import (
    POSITIVE,
    TABLE,
    WEIGHTS,
    N,
    X,
    Y,
    array,
    frame,
    line,
    of_unknown_size,
    passes,
    regression,
)


def error_of(model, data, kind=pb.DataError, **options):
    with pytest.raises(kind) as caught:
        pb.fit(model, data, **options)
    return "\n".join([str(caught.value), *getattr(caught.value, "__notes__", ())])


def modified(table=TABLE, **changes):
    """Each change is a column's rows and their new value."""
    table = table.astype({name: object for name, (_, new) in changes.items() if type(new) is str})
    for name, (rows, new) in changes.items():
        table.iloc[rows, table.columns.get_loc(name)] = new
    return table


LABELLED = TABLE.set_axis([f"id ({n})" for n in range(N)])
OMIT = {"nan_policy": "omit"}
TABLES = {
    "NaN": (modified(y=([140, 141, 990], np.nan)), {}, "3 rows, first in row 140 "),
    "two columns": (modified(x=([5, 600], np.nan), y=([601, 999], np.nan)), {}, "'y' is NaN"),
    "NaN before inf": (modified(y=([5], np.inf), x=([6, 900], np.nan)), {}, "'x' is NaN"),
    "label": (modified(LABELLED, x=([531], np.nan)), {}, "index label 'id (531)'"),
    "inf": (modified(LABELLED, x=([3, 140], np.nan), y=([140, 150, 800], np.inf)), OMIT, "row 150"),
    "odd cell": (modified(TABLE.astype({"x": str}), x=([700, 980], "n.d.")), {}, "2 rows"),
    "text": (TABLE.astype({"x": str}), {}, "written as text in 1000 rows"),
    "categories": (TABLE.astype({"x": "category"}), {}, "categorical in 1000 rows"),
    "negative": (modified(w=([200, 950], -1.0)), {"weights": "w"}, "negative in 2 rows"),
    "no weight": (TABLE.assign(w=0.0), {"weights": "w"}, "All weights are zero"),
    "none left": (TABLE.assign(x=np.nan), OMIT, "All 1000 rows"),
    "no column": (TABLE.drop(columns="x"), {}, "neither a parameter nor in the data"),
    "no weights": (TABLE, {"weights": "ww"}, "Did you mean 'w'"),
}


@pytest.mark.parametrize("name", TABLES)
def test_tables(name):
    table, options, part = TABLES[name]
    message = error_of(line, frame(table), **options)
    assert message == error_of(line, table, **options)
    assert part in message


def test_the_columns_of_a_matrix_are_read_in_turn():
    matrix = modified(pd.DataFrame(X, columns=list("abc")), c=([1, 600], "?"), b=([601, 999], "?"))
    message = error_of(regression, {"y": array(Y), "X": frame(matrix)})
    assert message == error_of(regression, {"y": Y, "X": matrix})
    assert "at 'b', is not a number in 2 rows" in message


def large(ordinary, rows, value):
    """Too many rows for the sample to hold the bad ones by chance."""
    values = np.resize(ordinary, 400_000)
    values[rows] = value
    return values


@pytest.mark.parametrize(
    ("family", "ordinary", "value", "part"),
    [
        ("gamma", POSITIVE, -1.0, "outside the support"),
        ("poisson", WEIGHTS, 1.5, "not a whole number"),
        ("categorical", WEIGHTS, 1.5, "not a category"),
    ],
)
def test_values_that_a_family_cannot_give(family, ordinary, value, part):
    values = large(ordinary, [123_456, 123_457, 399_999], value)
    message = error_of(family, da.from_array(values, 30_000))
    assert message == error_of(family, values)
    assert part in message and "3 rows, first in row 123456" in message


def test_a_row_without_weight_may_be_outside_the_support():
    values, weights = large(POSITIVE, [7, 300_000], -1.0), large(np.ones(1), 7, 0.0)
    message = error_of("gamma", da.from_array(values, 150_000), weights=weights)
    assert "1 row, row 300000" in message


def test_rare_categories_are_counted():
    values = large(np.zeros(1), np.arange(1, 8) * 50_000, np.arange(1, 8))
    result = pb.fit(d.categorical, da.from_array(values, 100_000))
    np.testing.assert_allclose(
        result.params["p"], np.bincount(values.astype(int)) / len(values), rtol=1e-9
    )


@pytest.mark.parametrize(("lower", "upper"), [(5.0, 4.0), (np.nan, np.nan), (-3.0, -2.0)])
def test_censored_ends(lower, upper):
    ends = [large(POSITIVE, [200_001, 350_000], end) for end in (lower, upper)]
    with pytest.raises(pb.DataError, match="2 rows, first in row 200001") as expected:
        pb.fit("expon", pb.Censored(*ends))
    lazy = pb.Censored(*(da.from_array(end, 100_000) for end in ends))
    assert error_of("expon", lazy) == str(expected.value)


def test_an_exception_names_the_first_row_as_it_was_passed():
    table = modified(LABELLED, y=([0, 140], np.nan), x=([300, 301, 990], 2000.0))
    message = error_of(line, frame(table), ValueError, **OMIT)
    assert message == error_of(line, table, ValueError, **OMIT)
    assert "x is too large" in message and "row 300 (index label 'id (300)')" in message


def test_an_impossible_start_names_its_rows():
    table = modified(LABELLED, x=([5], np.nan), y=([400, 950], 1e200))
    options = {"fixed": {"a": 0.0, "b": 0.0, "sigma": 1.0}, **OMIT}
    message = error_of(line, frame(table), **options)
    assert message == error_of(line, table, **options)
    assert "-inf in 2 rows, first in row 400" in message


@pytest.mark.parametrize("lazy", [array, of_unknown_size])
def test_unequal_lengths_and_no_rows(lazy):
    data = {"y": lazy(Y), "X": lazy(X[:-1], (500, 499))}
    assert error_of(regression, data) == error_of(regression, {"y": Y, "X": X[:-1]})
    assert error_of("norm", lazy(Y[:0], (0,))) == error_of("norm", Y[:0])


def test_rows_that_may_not_match_are_refused():
    shuffled = frame(TABLE.x.iloc[[*range(600), *range(999, 599, -1)]])
    message = error_of(line, {"y": frame(TABLE).y, "x": shuffled})
    assert "partition that begins at row 600" in message and "different pandas indexes" in message
    assert "has a pandas index" in error_of(line, frame(TABLE), weights=TABLE.w)


def test_data_that_changes_between_passes_is_refused():
    calls = itertools.count()
    lazy = array(Y, (N,)).map_blocks(lambda y: y[next(calls) :], meta=Y[:0], chunks=((np.nan,),))
    assert "no longer has the 1000 rows" in error_of("norm", lazy)


def test_values_that_change_between_passes_are_refused():
    calls = itertools.count()
    drifting = array(Y, (N,)).map_blocks(lambda y: y + 1e-12 * next(calls), meta=Y[:0])
    assert "changes between passes" in error_of("norm", drifting)


def test_rows_may_come_in_another_order_but_not_in_other_pairs():
    calls = itertools.count()
    rolled = array(Y, (N,)).map_blocks(lambda y: np.roll(y, next(calls)), meta=Y[:0])
    assert pb.fit("norm", rolled).params["loc"] == pytest.approx(Y.mean())
    assert "changes between passes" in error_of(line, {"y": rolled, "x": array(X[:, 1], (N,))})


def test_rows_that_become_misaligned_in_a_later_pass_are_refused():
    calls = itertools.count()
    x = frame(TABLE.x, (N,)).map_partitions(lambda x: x[:: -1 if next(calls) else 1], meta=TABLE.x)
    assert "different pandas indexes" in error_of(line, {"y": frame(TABLE.y, (N,)), "x": x})
    assert next(calls) == 2


def test_wrongly_declared_chunks_are_refused():
    longer = array(Y, (500, 500)).map_blocks(lambda y: np.append(y, 0.0), meta=Y[:0])
    assert "should have 500 rows" in error_of(regression, {"y": longer, "X": array(X)})


whole = pb.model(mu=pb.real())(lambda y, mu: -((y - mu) ** 2).sum())

REFUSALS = {
    "sample": (lambda: pb.sample(line, frame(TABLE)), "laplace"),
    "sample, a family": (lambda: pb.sample("norm", pb.Censored(array(Y), np.inf)), "laplace"),
    "sample, weights": (lambda: pb.sample("norm", Y, weights=array(WEIGHTS)), "laplace"),
    "cuda": (lambda: pb.fit(line, {"y": array(Y), "x": 1.0}, device="cuda"), "CPUs"),
    "model": (lambda: pb.fit(whole, array(Y)), "@likelihood"),
    "model, a table": (lambda: pb.fit(whole, frame(TABLE)), "@likelihood"),
    "shared": (lambda: pb.fit(line, {"y": Y, "x": pb.shared(array(Y))}), "all of it"),
    "list": (lambda: pb.fit("norm", [array(Y), array(Y)]), "concatenate"),
    "bag": (lambda: pb.fit("norm", dask.bag.range(9, 3)), "is a Bag"),
    "delayed": (lambda: pb.fit(line, {"y": dask.delayed(Y), "x": 1.0}), "from_delayed"),
    "matrix": (lambda: pb.fit("norm", array(X)), "one number in each row"),
    "columns": (lambda: pb.fit("poisson", frame(TABLE)), "fitted to one column"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals_compute_nothing(name):
    call, reason = REFUSALS[name]
    with passes() as made, pytest.raises(pb.DataError, match=reason):
        call()
    assert not made


def test_draws_have_no_pointwise_values():
    draws = pb.laplace(line, frame(TABLE)).sample(5, seed=0)
    with passes() as made:
        assert set(draws.to_datatree().children) == {"posterior"}
        with pytest.raises(pb.ProbadError, match="never gathered"):
            draws.to_datatree(log_likelihood=True)
    assert not made
