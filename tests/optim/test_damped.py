"""The damped Newton search, run as plain Python and compiled."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der, rosen_hess

from probad.engine.kernel import pointer_kernel
from probad.optim import damped


def maximize(derivatives, start, lower, upper, most=100):
    """Return the status and the trial points."""
    state, points = damped.first_state(*np.array([start, lower, upper], float), 2.0), []
    while state[damped.STATUS] == damped.RUNNING and len(points) < most:
        points.append(state[damped.TRIAL :][: len(start)].copy())
        state[damped.TRIAL_VALUE], gradient, hessian = derivatives(points[-1])
        with np.errstate(all="ignore"):
            damped.advance(state, gradient, hessian.ravel())
    return state[damped.STATUS], np.array([*points, state[damped.TRIAL :][: len(start)]])


@pytest.mark.parametrize(
    ("lower", "upper"),
    [(-math.inf, math.inf), (0, math.inf), (-math.inf, 3), (0, 3), (-1e10, 1e10)],
)
def test_damped_steps_stay_within_bounds(lower, upper):
    def valley(x):
        return -rosen(x), -rosen_der(x), -rosen_hess(x)

    status, points = maximize(valley, [0.2, 2.5, 0.5], [lower] * 3, [upper] * 3)
    assert status == damped.CONVERGED and lower < points.min() and points.max() < upper
    assert_allclose(points[-1], 1, rtol=1e-11)


@pytest.mark.parametrize(
    "derivatives",
    [
        lambda x: (-math.exp(-x[0]), np.exp(-x), -np.exp(-x)),  # a supremum at infinity
        lambda x: (-((x[0] - 1) ** 4), -4 * (x - 1) ** 3, -12 * (x - 1) ** 2),  # no curvature
        lambda x: (x[0] ** 2, 2 * x, np.array([2.0])),  # it starts at a minimum
        lambda x: (math.nan, x, x),
    ],
)
def test_damped_steps_converge_only_at_a_strict_maximum(derivatives):
    assert maximize(derivatives, [0.0], [-math.inf], [math.inf], most=30)[0] != damped.CONVERGED


def test_compiled_steps_are_those_of_python_to_the_last_bit():
    rng, compiled = np.random.default_rng(0), pointer_kernel(damped.advance)
    lower, upper = np.array([-np.inf, 0, -np.inf, -1]), np.array([np.inf, np.inf, 3, 2])
    for _ in range(100):
        root, peak = rng.normal(size=(4, 4)), rng.uniform(0.1, 1.9, 4)
        state = damped.first_state(rng.uniform(0.1, 1.9, 4), lower, upper, 2.0)
        for _ in range(8):
            gap = state[damped.TRIAL :][:4] - peak
            hessian = -(root @ root.T + np.eye(4))
            state[damped.TRIAL_VALUE] = 0.5 * gap @ hessian @ gap
            twin = state.copy()
            with np.errstate(all="ignore"):
                damped.advance(state, hessian @ gap, hessian.ravel())
            compiled(twin, hessian @ gap, hessian.ravel())
            np.testing.assert_array_equal(twin, state)
