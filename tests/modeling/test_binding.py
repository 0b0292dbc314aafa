"""Declarations and options: where a fit starts, and what is refused before it does."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import probad as pb
from probad import distributions as d
from probad.modeling.binding import bind
from probad.modeling.options import Options

X = np.array([1.0, 2.0, 4.0, 3.0])
START = {"mu": 0, "sigma": 1}


def normal(x, mu, sigma):
    """A docstring."""
    return -0.5 * ((x - mu) / sigma) ** 2 - math.log(sigma)


def declared(**changes):
    return pb.likelihood(**{"mu": pb.real(), "sigma": pb.positive(), **changes})(normal)


def layout(model, data=X, **options):
    return bind(model, data, Options.parse(**options)).layout


def test_a_model_is_still_its_function():
    model = declared()
    assert model(1.0, sigma=2.0, mu=0.0) == normal(1.0, 0.0, 2.0)
    assert (model.__name__, model.__doc__) == ("normal", "A docstring.")


@pytest.mark.parametrize(
    ("mu", "options", "start"),
    [
        (pb.real(), {}, [0]),
        (pb.interval(2, 6), {}, [4]),
        (pb.interval(None, -3), {}, [-4]),
        (pb.real(start=[5, 6]), {}, [5, 6]),
        (pb.real(shape=2, start=5), {"start": {"mu": 7}}, [7, 7]),
        (pb.real(start=5), {"bounds": {"mu": (10, 20)}}, [11]),
        (pb.real(shape=2), {"fixed": {"mu": [1, 2]}, "start": {"mu": 3}}, []),
        (pb.positive(), {"fixed": {"mu": 0}}, []),
    ],
)
def test_starts(mu, options, start):
    assert_array_equal(layout(declared(mu=mu), **options).start, [*start, 1])


def test_bounds_narrow_a_declaration_but_never_widen_it():
    with pytest.warns(pb.ProbadWarning, match="can only narrow"):
        narrowed = layout(declared(), bounds={"sigma": (-5, 5)})
    assert (narrowed.lower[1], narrowed.upper[1]) == (0, 5)


@pytest.mark.parametrize(
    ("shape", "expected"), [("J", (5,)), ("x", (4,)), ("X.1", (3,)), (("knots", 2), (7, 2))]
)
def test_shapes_from_the_data(shape, expected):
    data = {"x": X, "J": 5, "X": np.ones((4, 3)), "knots": pb.shared(np.ones(7))}
    assert layout(declared(mu=pb.real(shape=shape)), data).parameters["mu"].value.shape == expected


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: pb.interval(1, 1), "lower < upper"),
        (lambda: pb.interval(0, math.nan), "lower < upper"),
        (lambda: pb.real(shape=2.5), "shape must be"),
        (lambda: pb.real(shape=-1), "shape must be"),
        (lambda: pb.likelihood(normal), "needs the parameters by name"),
        (lambda: pb.likelihood(mu=pb.real), "Declare mu with real"),
        (lambda: pb.likelihood(mu=pb.real())(lambda x, *mu: 0), "variadic positional argument"),
    ],
)
def test_bad_declarations(declare, message):
    with pytest.raises((TypeError, ValueError), match=message):
        declare()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (normal, {}, "Say which arguments"),
        (normal, {"start": {"mu": 0, "sigam": 1}}, "start names 'sigam'.*Did you mean 'sigma'"),
        (normal, {"start": {"mu": 0}}, "'sigma' of normal is neither a parameter nor in the data"),
        (normal, {"start": {**START, "x": 1}}, "every argument of normal is a parameter"),
        (normal, {"start": START, "bounds": {"Mu": (0, 1)}}, "bounds names 'Mu'.*mean 'mu'"),
        (normal, {"start": START, "bounds": {"mu": 3}}, r"bounds\['mu'\] needs \(lower, upper\)"),
        (normal, {"start": START, "bounds": {"mu": (0, 1)}}, r"strictly within \(0, 1\)"),
        (normal, {"start": {"mu": math.nan, "sigma": 1}}, "start of mu must be finite"),
        (normal, {"start": {"mu": None, "sigma": 1}}, "start of mu must be a number"),
        (normal, {"start": START, "threads": 0}, "threads"),
        (declared(), {"fixed": {"x": 1}}, "fixed names 'x'"),
        (declared(), {"fixed": {"sigma": -1}}, "sigma is fixed at -1.0, outside"),
        (declared(), {"start": {"mu": [1, 2]}}, "the parameter is a scalar"),
        (declared(), {"bounds": {"sigma": (-2, -1)}}, "can only lie in"),
        (declared(sigam=pb.real()), {}, "'sigam' is declared.*Did you mean 'sigma'"),
        (declared(once=lambda nu: nu), {}, "once names 'nu'"),
        (declared(mu=pb.real(shape="J")), {}, "shape of mu refers to 'J'"),
        (declared(mu=pb.real(shape="x.1")), {}, r"'x' has shape \(4,\)"),
        ("gama", {}, "Did you mean 'gamma'"),
        (d.gamma, {"free": ["lco"]}, "free names 'lco'"),
        (d.gamma, {"free": ["loc"], "fixed": {"loc": 0}}, "both fixed and free"),
        (d.gamma, {"start": {"loc": 0.5}}, "holds loc at 0.*free="),
        (d.gamma, {"bounds": {"loc": (-1, 1)}}, "holds loc at 0"),
        (d.gamma, {"fixed": {"scale": 0}}, "not defined at scale = 0"),
    ],
)
def test_bad_options(model, options, message):
    with pytest.raises(ValueError, match=message):
        pb.fit(model, X, **options)


@pytest.mark.parametrize("model", [d.norm(0, 1), stats.norm(0, 1), X])
def test_what_is_not_a_model(model):
    with pytest.raises(TypeError, match="The model must be"):
        pb.fit(model, X)


def test_a_start_that_is_not_by_name():
    with pytest.raises(TypeError, match="start must be a dict"):
        pb.fit(normal, X, start=[0, 1])


@pytest.mark.parametrize(
    "data", [X[:, None], pd.DataFrame({"size": X}), {"x": X, "other": 1}, pd.Series(X), list(X)]
)
def test_a_family_finds_its_one_column(data):
    assert_allclose(layout(d.norm, data).start, [X.mean(), X.std()])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "needs data"),
        ([], "The data is empty"),
        (np.ones((4, 2)), r"one column, not to shape \(4, 2\)"),
        (pd.DataFrame({"a": X, "b": X}), "one column, but the data has 2: a, b"),
        (pd.Series([1, np.nan], name="size"), "Column 'size' is NaN"),
        ([1, -2, 3, -4], r"outside the support \(0, inf\) of gamma in 2 rows, first in row 1 "),
        ([1.0, 2.0, 0.0], r"outside the support .* row 2 .*loc = 0"),
    ],
)
def test_bad_data_for_a_family(data, message):
    with pytest.raises(pb.DataError, match=message):
        pb.fit(d.gamma, data)


def test_the_support_only_binds_where_no_free_parameter_moves_it():
    assert layout(d.gamma, -X, free=["loc"]).start[1] < -4
    with pytest.raises(pb.DataError, match=r"support \(-inf, 2.5\) of genextreme in 2 rows"):
        pb.fit(d.genextreme, X, fixed={"c": 0.4, "loc": 0, "scale": 1})


def test_an_end_of_the_support_counts_if_it_has_a_density():
    assert pb.fit(d.gamma, [0.0, 1.0, 5.0], fixed={"a": 1}).params["scale"] == pytest.approx(2)
