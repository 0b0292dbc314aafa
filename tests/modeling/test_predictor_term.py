"""A term with a declared linear predictor, through fitting, sampling, pickling and Dask."""

import math
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probad as pb
from probad.backends.arguments import Predictor
from probad.backends.cpu.rows import CpuRowSum
from probad.backends.design import DenseBlock, IndexedBlock, InterceptBlock
from probad.data.dataset import Data
from probad.data.signature import Signature
from probad.modeling.binding import bind
from probad.modeling.descriptions.base import ModelDescription
from probad.modeling.options import Options
from probad.modeling.terms import BoundFunction, Term, TermRole


def normal(y, mean):
    return -0.5 * (y - mean) ** 2


class Trend(ModelDescription):
    """A line in the year, with a level for each of three groups, and errors of variance 1."""

    name, parameter_names = "trend", ["beta"]

    def __probad_description__(self, options):
        return self

    def read(self, data, options):
        checked = Data(
            data,
            Signature(normal),
            ["year", "y", "group"],
            options.weights,
            nan_policy=options.nan_policy,
            location=options.location,
        )
        return checked, {"beta": pb.real(shape=4)}

    def terms(self, data, layout):
        year, group = (data.arguments[name].values for name in ("year", "group"))
        mean = Predictor([InterceptBlock(), DenseBlock(year), IndexedBlock(group, 2)])
        arguments = {"y": data.arguments["y"], "mean": mean}
        function = BoundFunction.of(Signature(normal), ["y"])
        return [Term(TermRole.ROWS, function, arguments, np.arange(4), data)]


def simulate(n, seed=0):
    rng = np.random.default_rng(seed)
    year, group = rng.integers(1990, 2020, size=n), rng.integers(-1, 2, size=n)
    y = 0.1 * (year - 2000) + group + rng.normal(size=n)
    return pd.DataFrame({"y": y, "year": year, "group": group})


def least_squares(table):
    X = np.c_[np.ones(len(table)), table.year, table.group == 0, table.group == 1]
    inverse = np.linalg.pinv(X)
    return inverse @ table.y, np.linalg.norm(inverse, axis=1)


@pytest.mark.parametrize(("n", "is_lazy"), [(500, False), (60_000, False), (9000, True)])
def test_a_fit_is_least_squares(n, is_lazy):
    table = simulate(n)
    table.loc[7, "y"] = math.nan
    given = dd.from_pandas(table, npartitions=3) if is_lazy else table
    result = pb.fit(Trend(), given, nan_policy="omit")
    estimate, stderr = least_squares(table.dropna())
    assert_allclose((result.params["beta"] - estimate) / stderr, 0, atol=1e-5)
    assert_allclose(result.stderr["beta"], stderr, rtol=1e-8)


def test_a_term_can_be_pickled_and_rebound():
    first, second = (
        bind(Trend(), simulate(500, seed), Options.parse()).terms[0] for seed in (0, 1)
    )
    theta, copy = np.array([-200, 0.1, 1, 2]), pickle.loads(pickle.dumps(first))
    assert copy.value(theta) == first.value(theta) != second.value(theta)
    assert copy.rebind(second.data).value(theta) == second.value(theta)
    with pytest.raises(ValueError, match="lack a column"):
        first.rebind({"y": second.arguments["y"]})


def test_the_sampler_calls_no_python_for_a_gradient(monkeypatch):
    table, calls, gradient = simulate(500), [], CpuRowSum.gradient
    table["year"] -= 2005
    monkeypatch.setattr(CpuRowSum, "gradient", lambda *args: calls.append(0) or gradient(*args))
    draws = pb.sample(Trend(), table, seed=0)["beta"].reshape(-1, 4)
    estimate, stderr = least_squares(table)
    assert len(calls) < 100
    assert_allclose((draws.mean(axis=0) - estimate) / stderr, 0, atol=0.1)
    assert_allclose(draws.std(axis=0), stderr, rtol=0.1)
