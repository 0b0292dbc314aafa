"""Whole models, written as ordinary Python."""

import cmath
import math
from typing import NamedTuple

import numba
import numpy as np
import pytest

from tests.engine.language.differences import assert_gradient, assert_hessian

THETA = np.array([0.42, -0.35, 0.18, 0.71, -0.6])
TIMES = np.array([0.3, 0.9, 1.4, 2.2, 2.9, 3.3, 4.6, 5.1])
LEVELS = np.array([1.2, 0.4, -0.7, 1.1, 1.8, -0.2, 0.6, -1.3])
GROUPS = np.array([0, 2, 1, 3, 1, 0, 3, 2])
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


class Orbit(NamedTuple):
    motion: float
    eccentricity: float
    offsets: np.ndarray


@numba.njit
def anomaly(mean, eccentricity):
    """Kepler's equation, by as many of Newton's steps as it takes."""
    angle, steps = mean, 0
    while True:
        miss = angle - eccentricity * math.sin(angle) - mean
        if abs(miss) < 1e-15 * (1 + abs(mean)):
            return angle, steps
        if steps > 50:
            raise RuntimeError(f"Newton's method did not settle in {steps} steps")
        angle, steps = angle - miss / (1 - eccentricity * math.cos(angle)), steps + 1


def radial_velocity(theta, times, levels, groups):
    orbit, misfit = Orbit(math.exp(theta[0]), theta[1] ** 2, theta[2:]), 0.0
    for time, level, instrument in zip(times, levels, groups):  # noqa: B905
        if instrument == 3:
            continue
        angle, _ = anomaly(orbit.motion * time, orbit.eccentricity)
        misfit += (level - math.cos(angle) - orbit.offsets[instrument]) ** 2
        if misfit > 40:
            break
    return -misfit


def dose_response(theta, times, levels, groups):
    total = 0.0
    for i in numba.prange(times.size):
        arm, excess = groups[i], times[i] - 3 * theta[3]
        if arm == 1 or arm == 3:
            mean = theta[0] * excess**1.3 if excess > 0 else theta[1]
        elif arm == 2:
            mean = (theta[2], theta[4])[i % 2] / arm
        else:
            mean = math.sqrt(excess) if excess > 0 else math.floor(levels[i]) * theta[4]
        if mean > 100:
            return -math.inf
        total -= math.log1p((levels[i] - mean) ** 2)
    return total


def derivative(state, rates):
    infected = rates[0] * state[0] * state[1]
    return np.array([-infected, infected - rates[1] * state[1]])


def epidemic(theta, times, levels, groups):
    """The state starts as data, and is then rebound to what depends on the parameters."""
    state, peaks = times[:2], [theta[2]]
    for _ in range(groups[3] + 1):
        state = state + 0.2 * derivative(state + 0.1 * derivative(state, theta), theta)
        peaks.append(state[1] * peaks[-1])
    return sum([(peak - levels[i]) ** 2 for i, peak in enumerate(peaks)])


def random_intercepts(theta, times, levels, groups):
    predictor = theta[0] * times[:, None] + theta[3] * NODES
    predictor[groups == 1] *= theta[1]
    predictor[1:, 0] += predictor[:-1, 1]
    return np.log(np.exp(-((levels[:, None] - predictor) ** 2) / 8) @ WEIGHTS).sum()


def gaussian_process(theta, times, levels, groups):
    gaps = np.subtract.outer(times[:4], times[:4])
    factor = np.linalg.cholesky(np.exp(-theta[3] * gaps**2) + theta[0] * np.eye(4))
    return np.log(factor[3, 3]) + np.sin(factor @ theta[1:]) @ levels[:4]


def trimmed_squares(theta, times, levels, groups):
    squares = np.sort(np.where(groups > 0, levels - theta[0] * times, theta[1] + times) ** 2)
    return squares[:5] @ np.cumsum(theta) + squares.max()


def impedance(theta, times, levels, groups):
    total = 0.0
    for frequency, level in zip(times, levels):  # noqa: B905
        z = theta[0] + theta[3] / (1 + 1j * frequency * theta[2])
        total += abs(z * cmath.exp(1j * theta[1]) - level) + cmath.log(z).imag * theta[4]
    return total


@pytest.mark.parametrize(
    "model",
    [
        radial_velocity,
        dose_response,
        pytest.param(epidemic, marks=pytest.mark.slow),
        pytest.param(random_intercepts, marks=pytest.mark.slow),
        gaussian_process,
        trimmed_squares,
        pytest.param(impedance, marks=pytest.mark.slow),
    ],
)
def test_gradient_and_hessian(model):
    assert_gradient(model, THETA, TIMES, LEVELS, GROUPS)
    assert_hessian(model, THETA, TIMES, LEVELS, GROUPS)


def test_single_precision_data():
    def decay(theta, times, levels):
        return np.sum((levels * np.float32(1 / 3) - np.exp(theta[1] * times)) ** 2) * theta[0]

    data = TIMES.astype(np.float32), LEVELS.astype(np.float32)
    assert_gradient(decay, THETA, *data)
    assert_hessian(decay, THETA, *data)
