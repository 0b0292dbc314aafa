"""The hard cases whose difficulty lies in the user's own expression."""

import math

import numpy as np
import pytest

import probad as pb
from probad.distributions import norm
from tests.hard_cases.cases import assert_point, load, points


def dose_row(top, k, h, dose, y):
    return norm.logpdf(y, top * (dose / k) ** h / (1 + (dose / k) ** h), 0.5)


def dose_arrays(top, k, h, dose, y):
    return dose_row(top, k, h, dose, y).sum()


def onset_row(b, t0, time, y):
    return norm.logpdf(y, b * math.sqrt(time - t0) if time > t0 else 0.0, 0.4)


def onset_loop(b, t0, time, y):
    total = 0.0
    for i in range(y.size):
        if time[i] > t0:  # noqa: SIM108
            mean = b * math.sqrt(time[i] - t0)
        else:
            mean = 0.0
        total += norm.logpdf(y[i], mean, 0.4)
    return total


def onset_where(b, t0, time, y):
    return norm.logpdf(y, np.where(time > t0, b * np.sqrt(time - t0), 0.0), 0.4).sum()


def from_source(case_id):
    names = {"math": math}
    exec(load(case_id)["input"]["source"], names)
    return names["logp"]


MIXED = "array-sometimes-data-sometimes-active"


@pytest.mark.parametrize(
    ("case_id", "function"),
    [
        ("power-of-zero-dose", dose_arrays),
        ("branch-not-taken", onset_loop),
        ("branch-not-taken", onset_where),
        (MIXED, from_source(MIXED)),
    ],
)
@pytest.mark.slow
def test_function_of_whole_arrays(case_id, function):
    case = load(case_id)
    names, given = tuple(case["input"]["params"]), case["input"]["data"]
    data = {name: np.array(column, float) for name, column in given.items()}
    first, second = pb.value_and_grad(function, names), pb.hessian(function, names)
    for point, expected in points(case):
        arguments = (*(point[name] for name in names), *data.values())
        assert_point(*first(*arguments), second(*arguments), expected, case["tol"])
        assert {name: column.tolist() for name, column in data.items()} == given


@pytest.mark.parametrize(
    ("case_id", "row"), [("power-of-zero-dose", dose_row), ("branch-not-taken", onset_row)]
)
def test_likelihood_of_rows(case_id, row):
    case = load(case_id)
    model = pb.likelihood(**dict.fromkeys(case["input"]["params"], pb.real()))(row)
    density = model.bind(case["input"]["data"])
    for point, expected in points(case):
        u = density.unconstrain(point)
        assert_point(*density.value_and_grad(u), density.hessian(u), expected, case["tol"])
