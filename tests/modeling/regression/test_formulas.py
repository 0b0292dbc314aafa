"""The designs of formulas: against formulaic where it is right, and against R where it is not."""

import dask.array as da
import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import probad as pb
from probad.backends.design import IndexedBlock
from tests.modeling.regression.tables import bound, design, table

DATA = table(60)


@pytest.mark.parametrize(
    "terms",
    [
        "x + z",
        "0 + x",
        "x * g",
        "g * h * x",
        "0 + g + h",
        "g:h",
        "g / x - 1",
        "x %in% g",
        "(x + g + h) ** 2",
        "C(k) + C(g, Treatment('b'))",
        "C(g, contr.treatment(base='c')):h + h",
        "C(g, levels=['c', 'a', 'b'])",
        "C(g, Sum) * h + C(k, contr.helmert) + C(trials, contr.poly)",
        "C(g, [[1, 0], [2, 1], [0, 5]])",
        "np.log(z) + I(x ** 2) + {x * z} + np.maximum(x, 0)",
        "center(x) * scale(z) + standardize(k)",
        "poly(x, 3) + bs(z, df=5):g",
        "h:bs(z, df=4) + poly(x, 2):poly(k, 2)",
        "cr(z, df=3, constraints='center')",
        "yes * x",
    ],
)
def test_columns_and_labels_are_formulaics(terms):
    expected = formulaic.model_matrix(terms, DATA)
    found = design(f"y ~ {terms}", DATA)
    assert list(found) == list(expected)
    assert_allclose(found, expected.to_numpy(float), atol=1e-13)
    new = DATA.drop(columns="y").iloc[[7, 3]]
    assert_allclose(design(f"y ~ {terms}", DATA, new), found.iloc[[7, 3]], atol=1e-13)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(k^2)", DATA.k**2),
        ("I(2 * x^2 + (2 * z)^-1)", 2 * DATA.x**2 + 1 / (2 * DATA.z)),
        ("I(small**2)", np.full(60, 1e4)),
        ("small:other", np.full(60, 1e4)),
        ("I(yes + died)", 1.0 * DATA.yes + DATA.died),
        ("I((x > 0) & ~(g == 'a'))", (DATA.x > 0) & (DATA.g != "a")),
        ("g.isin(['a', 'c'])", DATA.g != "b"),
        ("ifelse(x > 0, log(x), pi)", np.log(DATA.x.where(DATA.x > 0)).fillna(np.pi)),
        ("exp10(x)", 10**DATA.x),
        ("log(Sepal.Length)", np.log(DATA.z)),
        ("I(`my dose` * Q('my dose') + class + µ)", DATA.z**2 + DATA.k + DATA.x),
        ("`my dose`", DATA.z),
        ("I(2 * inf)", 2 * DATA.z),
        ("objects", DATA.x),
        (
            "I((x - x.mean()) / sd(x) + median(z))",
            (DATA.x - DATA.x.mean()) / DATA.x.std() + DATA.z.median(),
        ),
    ],
)
def test_arithmetic_is_rs_and_new_rows_get_the_fitted_state(term, expected):
    data = DATA.assign(small=np.int8(100), other=np.int8(100), objects=DATA.x.astype(object))
    renamed = {"Sepal.Length": "z", "my dose": "z", "inf": "z", "class": "k", "µ": "x"}
    data = data.assign(**{new: DATA[old] for new, old in renamed.items()})
    assert_allclose(design(f"y ~ 0 + {term}", data).iloc[:, -1], expected)
    assert_allclose(design(f"y ~ 0 + {term}", data, data[:2]).iloc[:, -1], expected[:2])


@pytest.mark.parametrize("terms", ["M / x", "x:M", "0 + M", "M * x", "g:M", "0 + x + M + g"])
def test_a_boolean_is_coded_as_a_factor(terms):
    expected = formulaic.model_matrix(terms.replace("M", "C(yes)"), DATA)
    labels = [name.replace("C(yes)", "yes").replace("[T.True]", "") for name in expected]
    formula = "y ~ " + terms.replace("M", "yes")
    assert list(design(formula, DATA)) == labels
    assert_array_equal(design(formula, DATA), expected)
    assert_array_equal(design(formula, DATA, DATA[:1].astype({"yes": int})), expected[:1])


def test_a_boolean_is_a_factor_in_any_container_and_with_missing_values():
    values = [None, *DATA.yes[1:].tolist()]
    columns = [pd.Series(values, dtype=dtype) for dtype in ("boolean", object, "bool[pyarrow]")]
    columns += [values, [np.nan, *values[1:]], pl.Series(values), pa.array(values)]
    columns += [pd.Series([np.nan, *values[1:]], dtype=object)]
    for column in columns:
        found = design("y ~ 0 + yes", {"y": DATA.y, "yes": column}, nan_policy="omit")
        assert list(found) == ["yes[False]", "yes[True]"], column
    lazy = {name: da.from_array(DATA[name].to_numpy(), 25) for name in ("y", "yes")}
    assert bound("y ~ 0 + yes", lazy).state.designs["loc"].size == 2
    assert list(design("y ~ 0 + I(1 * yes)", DATA)) == ["I(1 * yes)"]


def test_a_natural_spline_is_rs():
    data = pd.DataFrame({"height": np.arange(58, 73), "y": np.arange(15.0) % 4})
    second_row = [7.592323e-03, 0, -0.08670223, 0.2601067, -0.1734045]  # of R's `women`
    assert_allclose(design("y ~ 0 + ns(height, df=5)", data).iloc[1], second_row, atol=1e-7)
    found = design("y ~ ns(height, df=5)", data).to_numpy()
    same_space = formulaic.model_matrix("0 + cr(height, df=6)", data)
    coefficients = np.linalg.lstsq(found, same_space.to_numpy())[0]
    beyond = pd.DataFrame({"height": [40.0, 65.5, 90.0]})
    expected = same_space.model_spec.get_model_matrix(beyond)
    assert_allclose(
        design("y ~ ns(height, df=5)", data, beyond) @ coefficients, expected, atol=1e-9
    )


@pytest.mark.parametrize("spline", ["cr(x, df=3)", "cc(x, df=3)", "ns(x, df=3, intercept=TRUE)"])
def test_a_basis_that_spans_a_constant_loses_a_column_beside_the_intercept(spline):
    beside, alone = design(f"y ~ {spline}", DATA), design(f"y ~ 0 + {spline}", DATA)
    assert beside.shape == alone.shape == (60, 3)
    assert np.linalg.matrix_rank(beside) == np.linalg.matrix_rank(np.c_[beside, alone]) == 3


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (DATA.g.astype("string"), "bc"),
        (DATA.g.astype(object), "bc"),
        (pd.Categorical(DATA.g, ["unused", "c", "a", "b"]), "ab"),
        (pd.Categorical(DATA.g, ["c", "a", "b"], ordered=True), "ab"),
    ],
)
def test_levels_are_in_a_categoricals_order_or_sorted(column, levels):
    found = design("y ~ g", DATA.assign(g=column))
    assert list(found) == ["Intercept", *(f"g[T.{level}]" for level in levels)]
    assert_array_equal(found.iloc[:, 2], levels[1] == DATA.g)


def test_rs_names_for_factors_and_a_column_named_like_a_function():
    found = design(
        "y ~ factor(k) + relevel(g, 'c') + C(C) + log", DATA.assign(C=DATA.h, log=DATA.x)
    )
    expected = design("y ~ C(k) + C(g, Treatment('c')) + h + x", DATA)
    assert_array_equal(found, expected)


def test_an_outer_call_keeps_the_order_and_baseline_of_a_factor():
    for nested, plain in [
        ("C(factor(g, levels=c('c', 'b', 'a')), contr.sum)", "C(g, Sum, levels=['c', 'b', 'a'])"),
        ("C(relevel(g, 'b'))", "C(g, Treatment('b'))"),
    ]:
        assert_array_equal(design(f"y ~ {nested}", DATA), design(f"y ~ {plain}", DATA))


def test_new_numbers_are_levels_where_the_fit_had_numbered_categories():
    found = design("y ~ k", DATA.astype({"k": "category"}), {"k": [4, 2]})
    assert found.to_numpy().tolist() == [[1, 0, 0, 1], [1, 1, 0, 0]]


def test_the_columns_in_a_censored_end_must_be_aligned():
    with pytest.raises(pb.DataError, match="different pandas indexes"):
        bound("censored(y - z, inf) ~ 1", {"y": DATA.y, "z": DATA.z[::-1]})


def test_dates_can_be_the_levels_of_a_factor():
    data = DATA.assign(day=pd.to_datetime(DATA.k, unit="D"))
    assert_array_equal(design("y ~ C(day)", data, data[:9]), design("y ~ C(k)", DATA)[:9])


def test_a_dot_stands_for_the_columns_with_no_other_role():
    found = design("y ~ . - z", DATA[["x", "y", "h", "z", "w"]], weights="w")
    assert list(found) == ["Intercept", "x", "h[T.v]"]


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda data: {name: data[name].tolist() for name in data},
        lambda data: data.to_records(index=False),
        lambda data: xr.Dataset({n: ("row", data[n].to_numpy()) for n in data}).set_coords("x"),
    ],
)
def test_every_kind_of_table_gives_the_same_design(convert):
    formula = "y ~ g * x + C(k) + log(z)"
    expected = design(formula, DATA)
    for found in (design(formula, convert(DATA)), design(formula, DATA, convert(DATA))):
        assert list(found) == list(expected)
        assert_array_equal(found, expected)


def test_plain_columns_are_read_in_place_and_factors_become_codes():
    rng = np.random.default_rng(0)
    n = 600_000
    data = {"y": rng.normal(size=n), "x": rng.normal(size=n), "g": rng.integers(3000, size=n)}
    _, x, g, slopes = bound("y ~ x * C(g)", data).fitted_rows().predictors["loc"].blocks
    assert x.values is data["x"] is slopes.values
    assert isinstance(g, IndexedBlock)
    assert g.codes.shape == slopes.codes.shape == (n,)


def test_a_missing_value_drops_its_row_before_any_state_is_fitted():
    data = DATA.set_axis(np.arange(60) // 2).assign(weight=1.0)
    data.iloc[0, [data.columns.get_loc(name) for name in ("x", "g")]] = np.nan, "alone"
    data.iloc[5, data.columns.get_loc("h")] = None
    data.iloc[9, data.columns.get_loc("weight")] = np.nan
    formula = "y ~ scale(x) + g + h + ns(z, df=2)"
    with pytest.raises(pb.DataError, match=r"'x' is NaN.*row 0.*nan_policy"):
        design(formula, data)
    found = design(formula, data, nan_policy="omit", weights="weight")
    pd.testing.assert_frame_equal(found, design(formula, data.dropna()))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + x^2", r"would mean x alone.*I\(x\*\*2\)"),
        ("y ~ x + x**2", "would mean x alone"),
        ("y ~ (log(z))^2", r"would mean log\(z\) alone"),
        ("y ~ x * x", "would mean x alone"),
        ("y ~ x | g", "several parts"),
        ("y ~ x +", r"^[^\x1b]*cannot be read[^\x1b]*$"),
        ("y ~ x z", "cannot be read"),
        ("y ~ (x + z", "cannot be read"),
        ("y ~ log(x", "cannot be read"),
        ("y ~ I(x +)", "cannot be read"),
        ("y ~ 2:x", "the number 2"),
        ("y + x", "needs a ~"),
        ("~ x", "needs a response"),
        ("y ~ y + x", "also among the terms"),
        ("y ~ x - offset(z)", "added as a term of its own"),
        ("y ~ x:offset(z)", "added as a term of its own"),
        ("y ~ lgo(x)", r"calls lgo\(\).*Did you mean 'log'"),
        ("y ~ max(x, 0)", r"write pmax\(\) or np.maximum\(\)"),
        ("y ~ lag(x)", r"calls lag\(\)"),
        ("y ~ x.cumsum()", r"calls .cumsum\(\)"),
        ("y ~ np.isnan(x)", r"calls np.isnan\(\)"),
        ("y ~ I(x[0])", "more than arithmetic"),
        ("y ~ I(x > 0 & z < 1)", "put each in brackets"),
        ("cbind(k, trials) ~ x", 'n="trials"'),
        ("Surv(x, time, died) ~ x", "entry="),
    ],
)
def test_a_bad_formula_is_refused_before_there_is_data(formula, message):
    with pytest.raises(ValueError, match=message):
        pb.regression("norm", formula)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ trails", "names 'trails'.*Did you mean 'trials'"),
        ("y ~ I(x * DATA)", "names 'DATA'"),
        ("y ~ x * z - x:zz", "names 'zz'"),
        ("y ~ I(g == 1)", "compares 1 with levels such as 'a'"),
        ("y ~ I(g > 'a')", r"as in g.isin\(\['b', 'c'\]\)"),
        ("y ~ I('b' >= g)", r"as in g.isin\(\['a', 'b'\]\)"),
        ("y ~ I(x - mean(x, 2))", r"mean\(\) does not take these arguments"),
        ("y ~ g.isin('ab')", "takes a list"),
        ("y ~ C(relevel(g, 'b'), Sum)", "sets the contrasts twice"),
        ("y ~ log(x)", r"log\(x\) is nan in \d+ rows, first in row 1 "),
        ("y ~ log(w)", r"log\(w\) is -inf"),
        ("y ~ center(log(x))", r"formula's log\(x\) is nan"),
        ("y ~ offset(log(w))", r"log\(w\) is -inf"),
        ("log(y) ~ x", r"log\(y\) is nan"),
        ("y ~ I(log(x) > 0)", "compares a value that is NaN"),
        ("y ~ C(log(w))", "would have the level -inf"),
        ("y ~ log(g)", "arithmetic on text or categories"),
        ("y ~ I(k & w)", "conditions in brackets"),
        ("y ~ I(3)", "does not depend on any column"),
        ("y ~ offset(g)", "offset must be one column of numbers"),
        ("y ~ only", "only has only one level.*'same'"),
        ("y ~ scale(one)", "same value in every row"),
        ("y ~ poly(k, 4)", "less than the number of distinct values, 4"),
        ("y ~ C(g, Treatment('d'))", "baseline 'd' is not among its levels"),
        ("y ~ C(g, levels=['a', 'b'])", "unknown level 'c'"),
        ("y ~ typo", "not a number in 1 row, row 59.*'n/a'"),
        ("y ~ date", "For dates and times"),
        ("g ~ x", "g holds text or categories.*g == 'c'"),
        ("surv(time, k) ~ x", "neither 0 nor 1"),
        ("censored(log(x), inf) ~ z", r"log\(x\) is NaN"),
        ("censored(time, ifelse(unknown, time, inf)) ~ z", "condition is NaN"),
        ("censored(time, ifelse(g == 'a', time, inf)) ~ z", "reads only numbers"),
    ],
)
def test_bad_data_is_named(formula, message):
    data = DATA.assign(
        only="same", one=1.0, typo=[*DATA.x[:-1], "n/a"], date=pd.Timestamp("2020-01-01")
    ).assign(unknown=DATA.w.where(DATA.w < 2))
    with pytest.raises(pb.DataError, match=message):
        bound(formula, data)


@pytest.mark.parametrize(
    ("terms", "new", "message"),
    [
        ("g", {"g": ["a", "d"]}, r"unknown level 'd' in 1 row, row 1.*'a', 'b', 'c'"),
        ("C(k)", {"k": ["2"]}, "unknown level '2'"),
        ("I(k == 2)", {"k": ["2"]}, "compares 2 with levels such as '2'"),
        ("g", {"g": [1.0]}, "held text or categories in the fit, but has numbers"),
        ("x", {"x": ["a"]}, "held numbers in the fit"),
        ("x", {"z": [1.0]}, "names 'x'"),
        ("x", {"x": [np.nan]}, "'x' is NaN"),
        ("x", {"x": [[1.0, 2.0]]}, "had 1 column in the fit, but has 2"),
        ("log(z)", {"z": [0.0]}, "is -inf"),
        ("bs(x, df=4)", {"x": [99.0]}, r"bs\(x, df=4\).*extrapolation"),
        ("x", {"x": da.ones(3)}, "Dask collection"),
    ],
)
def test_bad_new_data_is_named(terms, new, message):
    with pytest.raises(pb.DataError, match=message):
        design(f"y ~ {terms}", DATA, new)


def test_new_rows_keep_their_index_even_if_no_column_is_read():
    new = pd.DataFrame({"k": [2.0, 4.0]}, index=["p", "q"])
    assert design("y ~ 1", DATA, new).to_dict("index") == {n: {"Intercept": 1} for n in "pq"}
    assert design("y ~ C(k)", DATA, new).to_numpy().tolist() == [[1, 1, 0, 0], [1, 0, 0, 1]]
