"""Diagnosis, on plain functions. Each has one faulty parameter `a`, and a regular one `b`."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from probad.inference.diagnosis.diagnose import diagnose
from probad.inference.optimum import find_optimum
from probad.inference.search.maximizer import Maximizer
from probad.optim.status import Status
from tests.inference.plain import Plain, gaussian, nothing_is_compiled  # noqa: F401

POSITIVE = (1.0, 0, math.inf)
CASES = {
    Status.AT_BOUND: (lambda a: (-a - a * a, -1 - 2 * a, -2), POSITIVE, "at_bound"),
    Status.SUPPORT_BOUNDARY: (lambda a: (a if a <= 2 else -math.inf, 1, 0), 1.0, "at_bound"),
    Status.NO_FINITE_MLE: (lambda a: (-np.exp(-a), np.exp(-a), -np.exp(-a)), 1.0, "no_finite_mle"),
    Status.NOT_IDENTIFIED: (lambda a: (0, 0, 0), 1.0, "not_identified"),
    Status.UNBOUNDED: (lambda a: (-np.log(a), -1 / a, a**-2), POSITIVE, "unbounded"),
    Status.KINK: (lambda a: (-abs(a - 0.3), -np.sign(a - 0.3), 0), 1.0, "not_converged"),
}


def beside_a_gaussian(function, a):
    """Add to a function of `a` a Gaussian in `b`, with its peak at 4 and a deviation of 0.5."""

    def both(x):
        (value, first, second), z = function(x[0]), (x[1] - 4) / 0.5
        return value - 0.5 * z * z, [first, -z / 0.5], [[second, 0], [0, -4]]

    return Plain(both, a=a, b=3.0)


@pytest.mark.parametrize("fault", CASES, ids=lambda fault: fault.name)
def test_each_fault_is_found_and_named(fault):
    function, a, code = CASES[fault]
    objective = beside_a_gaussian(function, a)
    maximizer = Maximizer(objective)
    result = diagnose(maximizer, maximizer.maximize(objective.start))
    assert {key: list(entries) for key, entries in result.faults.items()} == {fault: [True, False]}

    optimum = find_optimum(objective)
    assert [(problem.code, problem.parameters) for problem in optimum.problems] == [(code, ("a",))]
    assert optimum.converged == (code == "at_bound")
    assert optimum.is_supremum == (fault is not Status.UNBOUNDED)
    variance = math.nan if fault in (Status.UNBOUNDED, Status.KINK) else 0.25
    assert_allclose(optimum.covariance().diagonal(), [math.nan, variance])


def test_a_ridge_names_every_parameter_on_it_and_no_other():
    precision = np.array([[1.0, 1, 0], [1, 1, 0], [0, 0, 4]])
    optimum = find_optimum(Plain(gaussian(precision, np.ones(3)), a=0.0, b=0.5, c=0.0))
    assert [(p.code, p.parameters) for p in optimum.problems] == [("not_identified", ("a", "b"))]
    assert_allclose([optimum.theta[:2].sum(), optimum.covariance()[2, 2]], [2, 0.25])


def test_a_search_that_stopped_early_is_continued():
    objective = beside_a_gaussian(lambda a: (a - np.exp(a), 1 - np.exp(a), -np.exp(a)), 9.0)
    maximizer = Maximizer(objective)
    stopped = maximizer.maximize(objective.start, evaluations=2)
    result = diagnose(maximizer, stopped)
    assert (stopped.status, result.faults) == (Status.STEP_LIMIT, {})
    assert_allclose(result.x, [0, 4], atol=1e-9)
