"""A model called inside another, a `once` term with data, and bounds that are arrays."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probad as pb
from probad.engine.fingerprint import Fingerprint

X = np.array([0.5, 1.5, 2.0, 4.0])
SHIFT = 0.0


@pb.likelihood(mu=pb.real())
def row(x, mu, weight=1.0):
    return -0.5 * weight * (x - mu - SHIFT) ** 2


@pb.model(mu=pb.real())
def whole(x, mu):
    total = row(0.0, mu=mu, weight=2.0)
    for each in x:
        total += row(each, mu)
    return total


def test_a_likelihood_inside_a_model(monkeypatch):
    assert Fingerprint(whole).outlives_process
    bound, result = whole.bind({"x": X}), pb.fit(whole, X)
    assert_allclose([result.params["mu"], result.stderr["mu"]], [8 / 6, 6**-0.5])
    monkeypatch.setitem(globals(), "SHIFT", 1.0)
    assert_allclose(pb.grad(lambda mu: 2 * whole(X, mu))(0.0), 2 * (8 - 6))
    assert_allclose(bound.value_and_grad([0.0])[1], 8)  # it keeps the function as it was


def expected_count(rate, exposure):
    return -rate * np.sum(exposure)


@pb.likelihood(once=expected_count, rate=pb.positive())
def events(x, rate):
    return np.log(rate * x)


def test_once_takes_data():
    exposure = np.array([1.0, 2.0, 5.0])
    data = {"x": X, "exposure": exposure}
    bound = events.bind(data, jacobian=False)
    assert_allclose(pb.fit(events, data).params["rate"], 4 / 8)
    table = pd.DataFrame({"x": X, "exposure": 4.0})
    assert_allclose(pb.fit(events, table).params["rate"], 4 / 16)
    shared = {"x": X, "exposure": pb.shared(np.ones(4))}
    assert_allclose(pb.fit(events, shared, weights=[2, 2, 1, 1]).params["rate"], 6 / 4)
    exposure[0] = 100
    assert_allclose(pickle.loads(pickle.dumps(bound))([0.0]), np.log(X).sum() - 8)


def test_once_refuses_a_column_whose_rows_are_weighted_or_omitted():
    table = pd.DataFrame({"x": [1.0, np.nan, 2.0], "exposure": 4.0})
    with pytest.raises(pb.DataError, match="whole column 'exposure'"):
        pb.fit(events, table, nan_policy="omit")
    with pytest.raises(pb.DataError, match="whole column 'exposure'"):
        pb.fit(events, table.dropna(), weights=[1, 2])
    with pytest.raises(ValueError, match="once names 'exposure'"):
        pb.fit(events, X)


def near_targets(beta):
    return -0.5 * np.sum((beta - np.array([-1.0, 1.0, 5.0])) ** 2)


def test_bounds_that_are_arrays():
    declared = pb.model(beta=pb.interval([0, None, 1], np.array([2, 3, 4])))(near_targets)
    assert_allclose(declared.bind().constrain(declared.bind().unconstrain())["beta"], [1, 2, 2.5])
    plain = pb.model(beta=pb.real(shape=3))(near_targets)
    with pytest.warns(pb.ProbadWarning):  # of the estimates on their bounds
        fits = [
            pb.fit(declared),
            pb.fit(plain, bounds={"beta": ([0, None, 1], 4)}),
            pb.fit(declared, bounds={"beta": (None, [2, 0.5, 4]), "beta[2]": (2, 3)}),
        ]
    assert_allclose([f.params["beta"] for f in fits], [[0, 1, 4], [0, 1, 4], [0, 0.5, 3]], 0, 1e-6)


@pytest.mark.parametrize(
    ("declared", "options", "message"),
    [
        ({"shape": 2}, {}, r"declared bounds of beta have shape \(3,\)"),
        ({"start": [0.5, 0.5, 0.5]}, {}, r"beta\[2\] = 0.5, but it must lie strictly within"),
        ({}, {"start": {"beta": 0.5}}, r"start of beta\[2\] is 0.5"),
        ({}, {"fixed": {"beta": [0, 0, 0]}}, r"beta\[2\] is fixed at 0.0, outside"),
        ({}, {"bounds": {"beta": ([0, 1], 3)}}, r"bounds of beta have shape \(2,\)"),
        ({}, {"bounds": {"beta": ([0, 3, 0], 3)}}, "needs lower < upper"),
        ({}, {"bounds": {"beta": (None, [1, 1, 1])}}, "can only lie in"),
        ({}, {"bounds": {"beta": [(0, 1), (2, 3)]}}, "could be a pair for each entry"),
    ],
)
def test_mistakes_in_array_bounds(declared, options, message):
    model = pb.model(beta=pb.interval([0, 0, 1], 4, **declared))(near_targets)
    with pytest.raises(ValueError, match=message):
        model.bind(**options)
