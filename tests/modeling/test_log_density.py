"""`@model`, the data that it receives, and the `LogDensity` that `bind` makes."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import probad as pb


@pb.model(mu=pb.real(shape="J"), sigma=pb.positive())
def groups(y, group, known, mu, sigma):
    total = 0.0
    for i in range(len(y)):
        if not math.isnan(y[i]):
            total -= 0.5 * ((y[i] - mu[group[i]]) / sigma) ** 2 + math.log(sigma)
    for k in range(len(known)):
        total -= 0.5 * (known[k] / sigma) ** 2 + math.log(sigma)
    return total


DATA = {"y": [1.0, math.nan, 3.0, 5.0], "group": [0, 0, 1, 1], "known": [0.5], "J": 2}
AT_ZERO = -0.5 * (1 + 9 + 25 + 0.25)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"y": np.array(DATA["y"], dtype=np.float32), "group": np.array([0, 0, 1, 1], np.uint8)},
        {"y": pd.Series(DATA["y"], dtype="Float64"), "known": pd.Series([0.5], index=[9])},
        {"y": np.repeat(DATA["y"], 2)[::2], "known": pb.shared([0.5]), "group": (0, 0, 1, 1)},
        {"y": pd.Series(DATA["y"]), "group": pd.Series(DATA["group"], index=[4, 5, 6, 7])},
    ],
)
def test_arrays_arrive_whole_with_their_missing_values(changes):
    assert groups.bind({**DATA, **changes})([0, 0, 0]) == AT_ZERO


def test_an_array_may_be_empty():
    assert groups.bind({**DATA, "known": []})([0, 0, 0]) == AT_ZERO + 0.125


def test_keyword_only_arguments_tuples_and_narrow_integers():
    @pb.model(a=pb.real())
    def ragged(parts, *, a, shift=2):
        return a * (parts[0] * parts[0]).sum() + parts[1].sum() + shift

    parts = np.array([100], dtype=np.int8), np.array([1.0, 2.0])
    assert ragged.bind({"parts": parts})([0.5]) == 5005
    assert ragged((np.ones(1), np.ones(2)), a=3) == 7


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"weights": [1, 1, 1, 1]}, "groups is a @model, which has no rows"),
        ({"y": ["1", "2"]}, {}, "'y' is a number written as text"),
        ({}, {"nan_policy": "omit"}, "groups is a @model, which has no rows for nan_policy"),
        (
            {"y": pd.Series(DATA["y"]), "group": pd.Series(DATA["group"])[::-1]},
            {},
            "different pandas indexes",
        ),
        ({"y": [1.0] * 4, "known": [0, math.nan]}, {}, r"is nan, and the data's known\[1\] is nan"),
    ],
)
def test_bad_data(changes, options, message):
    with pytest.raises(pb.DataError, match=message):
        pb.fit(groups, {**DATA, **changes}, **options)


def test_a_bare_decorator():
    with pytest.raises(TypeError, match="model needs the parameters by name"):
        pb.model(lambda a: a)


def test_between_the_vector_and_the_names():
    density = groups.bind(DATA, start={"sigma": 2.0}, fixed={"mu": [1, 4]})
    assert_allclose(density.unconstrain(), [math.log(2)])
    params = density.constrain([0.0])
    assert (params["sigma"], params["mu"].tolist()) == (1.0, [1, 4])
    assert density.unconstrain(params) == density.unconstrain({"sigma": 1}) == [0]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda f: f([0.0, 1.0]), r"u must have shape \(1,\), not \(2,\)"),
        (lambda f: f.hvp([0.0], 1.0), "v must have shape"),
        (lambda f: f({"sigma": 1}), "unconstrain"),
        (lambda f: f.unconstrain([1.0]), "must be a dict"),
        (lambda f: f.unconstrain({}), "no value for sigma"),
        (lambda f: f.unconstrain({"sigam": 1}), "Did you mean 'sigma'"),
        (lambda f: f.unconstrain({"sigma": 0}), "must lie strictly within"),
        (lambda f: f.unconstrain({"sigma": 1, "mu": 0}), "it is fixed at"),
    ],
)
def test_bad_points(use, message):
    with pytest.raises((TypeError, ValueError), match=message):
        use(groups.bind(DATA, fixed={"mu": [1, 4]}))


@pytest.mark.parametrize("far", [-1e4, 1e4, math.nan])
def test_far_points_are_rejected_without_a_warning(far):
    density = groups.bind(DATA)
    assert not math.isfinite(density([0, 0, far]))
    assert not math.isfinite(density.value_and_grad([0, 0, far])[0])


def test_gradients_and_products_form_no_matrix():
    size = 20_000
    model = pb.model(mu=pb.simplex("J"), sigma=pb.positive())(groups.__wrapped__)
    density = model.bind({**DATA, "J": size})
    u, v = np.random.default_rng(0).normal(size=(2, size))
    density.hvp(u, v)  # compiles
    tracemalloc.start()
    try:
        product = density.hvp(u, v)
        ahead, behind = (density.value_and_grad(u + step * v)[1] for step in (1e-4, -1e-4))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100 * u.nbytes
    assert_allclose(product, (ahead - behind) / 2e-4, rtol=1e-5, atol=1e-6)
