"""In any container, a fit gives what plain arrays give."""

import math
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import probad as pb
from probad import distributions as d
from probad.modeling.binding import bind
from probad.modeling.options import Options

X = np.array([3.0, 0.0, 4.0, 1.0, 200.0, 9.0])
Y = np.array([2.0, 7.0, 1.0, 8.0, 0.0, 5.0])
PAIRS = np.column_stack([X, Y])

HOLDERS = {
    "tuple": lambda v: tuple(v.tolist()),
    "decimal": lambda v: [Decimal(item) for item in v],
    "nullable": lambda v: pd.Series(v, dtype="Float64"),
    "arrow-backed": lambda v: pd.Series(v, dtype="double[pyarrow]"),
    "frame": pd.DataFrame,
    "polars": pl.Series,
    "chunked": lambda v: pa.chunked_array([v[:1], v[1:]]),
    "masked": np.ma.array,
    "matrix": lambda v: v[:, None].view(np.matrix),
    "big-endian": lambda v: v.astype(">f4").astype(">f8"),
    "float16": lambda v: v.astype("f2"),
    "read-only": lambda v: np.frombuffer(v.tobytes()),
    "unaligned": lambda v: np.frombuffer(b"." + v.tobytes(), offset=1),
}


@pb.likelihood(b=pb.real())
def line(x, y, b):
    return -0.5 * (y - b * x) ** 2


@pb.model(b=pb.real())
def whole_line(x, y, b):
    return -0.5 * ((y - b * x) ** 2).sum()


@pb.likelihood(b=pb.real())
def arithmetic(k, pair, table, b):
    differences = (k - 1) + (pair[0] - pair[1]) + (table[0] - table[1]) + (pair - table).sum()
    return b * (differences + pair[0] * pair[0] / 3 + (table * table).sum() / 7 + math.exp(-k))


@pb.likelihood(b=pb.real(shape=2))
def grouped(g, y, b):
    return -0.5 * (math.log(y) - b[g]) ** 2


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_every_container_gives_the_clean_result(hold):
    mean = np.average(X, weights=Y)
    assert_allclose(pb.fit(d.norm, hold(X), weights=hold(Y)).params["loc"], mean)
    censored = pb.Censored(hold(X), hold(X + Y))
    assert_allclose([censored.lower, censored.upper], [X, X + Y], rtol=0)
    for model in (line, whole_line):
        density = model.bind({"x": X, "y": hold(Y)})
        assert density([0.5]) == -0.5 * ((Y - 0.5 * X) ** 2).sum()


@pytest.mark.parametrize(("dtype", "order"), [("u1", "C"), ("u8", "C"), ("i1", "F"), ("f4", "C")])
def test_narrow_types_neither_wrap_around_nor_round(dtype, order):
    data = {"k": Y, "pair": PAIRS.clip(0, 120), "table": np.array([2.0, 100.0])}
    rows = zip(Y, data["pair"], strict=True)
    expected = sum(arithmetic(k, pair, data["table"], 1.0) for k, pair in rows)
    narrow = {name: values.astype(dtype, order) for name, values in data.items()}
    density = arithmetic.bind(narrow | {"table": pb.shared(narrow["table"])})
    assert_allclose(density([1.0]), expected, rtol=1e-14)
    if order == "F":
        assert_allclose(density.value_and_grad([2.0])[1], expected, rtol=1e-14)


def test_one_covariate_stays_a_matrix_beside_a_column_that_is_flattened():
    @pb.likelihood(b=pb.real(shape=1))
    def rows(x, y, b):
        return -0.5 * (y - x[0] * b[0]) ** 2

    @pb.model(b=pb.real(shape="x.1"))
    def whole(x, y, b):
        return -0.5 * ((y - x @ b) ** 2).sum()

    for model in (rows, whole):
        density = model.bind({"x": X[:, None], "y": Y[:, None]})
        assert density([0.5]) == -0.5 * ((Y - 0.5 * X) ** 2).sum()


def test_a_model_that_transposes_must_say_which_shape_it_means():
    @pb.model(b=pb.real())
    def pairwise(x, b):
        return b * np.abs(x - x.T).sum()

    with pytest.raises(pb.DataError, match=r"'x' has shape \(6, 1\).*shared"):
        pairwise.bind({"x": X[:, None]})
    assert pairwise.bind({"x": pb.shared(X[:, None])})([1.0]) == np.abs(X[:, None] - X).sum()


def test_omitted_rows_are_reported():
    table = pl.DataFrame({"x": [*X, None, 1.0], "w": [*Y, 1.0, math.nan]})
    result = pb.fit(d.norm, table, weights="w", nan_policy="omit")
    assert_allclose(result.params["loc"], np.average(X, weights=Y))
    assert result.n_omitted == 2
    assert "23 observations (2 incomplete rows omitted): conv" in str(result).splitlines()[0]
    assert line.bind({"x": table["x"], "y": 1.0}, nan_policy="omit").n_omitted == 1


def test_later_errors_name_the_row_in_the_users_data():
    frame = pd.DataFrame({"g": pd.array([None, 0, 1, 2]), "y": [1, np.nan, -1, 1]}, list("abcd"))
    third = r"in 1 row, row 2 \(counting from 0; index label 'c'\)"
    with pytest.raises(pb.DataError, match="outside the support .* " + third):
        pb.fit(d.expon, frame.y, nan_policy="omit")
    with pytest.raises(pb.DataError, match="log-density is nan " + third):
        pb.fit(grouped, frame[:3], nan_policy="omit")
    with pytest.raises(IndexError, match=r"row 3 \(index label 'd'\)"):
        pb.fit(grouped, frame, nan_policy="omit")


def start_of(family, data, **options):
    density = bind(family, data, Options.parse(**options))
    return density, density.layout.values(density.layout.start)


def test_a_censored_row_is_missing_only_if_both_ends_are():
    data = pb.Censored(pl.Series([1.0, None, None, 2.0]), [1.0, 3.0, None, None])
    with pytest.raises(pb.DataError, match=r"both ends are NaN\) in 1 row, row 2 "):
        start_of(d.expon, data)
    density, _ = start_of(d.expon, data, nan_policy="omit")
    assert (density.nobs, density.n_omitted) == (3, 1)
    assert_allclose(density.value(np.ones(1)), -1 + math.log(1 - math.exp(-3)) - 2)


@pytest.mark.parametrize("unit", [1e-150, 1.0, 1e150])
@pytest.mark.parametrize(
    ("name", "options"),
    [("uniform", {}), ("pareto", {}), ("expon", {"free": ["loc"]}), ("expon", {})],
)
def test_a_start_leaves_mass_for_outermost_rows_that_are_open(name, options, unit):
    exact = unit * np.array([2.0, 30.0, 55.0, 80.0])
    data = pb.Censored([-np.inf, *exact, 90 * unit], [unit, *exact, np.inf])
    start = getattr(stats, name)(**start_of(name, data, **options)[1])
    assert min(start.cdf(unit), start.sf(90 * unit)) > 1e-3


def test_a_flattened_column_is_pickled_once():
    def row(y, mu):
        return -((y - mu) ** 2)

    y = np.linspace(0, 1, 10_000)
    density = bind(row, y[:, None], Options.parse(start={"mu": 0.0}))
    assert len(pickle.dumps(density.data)) < 1.5 * y.nbytes
