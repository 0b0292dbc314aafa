import math

import numpy as np
import pytest

from probad.backends.arguments import Column, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.engine import selfcheck
from probad.errors import CompileError


def detached(a):
    """Equal to `a`, but piecewise constant, so that its derivative is 0."""
    return np.floor(a * 2.0**80) / 2.0**80


def wrong_gradient(x, a, b):
    return -((x - a) ** 2) * detached(b)


def wrong_hessian(x, a, b):
    return x * a + detached(b) ** 2 + 2 * detached(b) * (b - detached(b))


ARGUMENTS = [Column(np.linspace(-1, 2, 1000)), Variable(), Variable()]


def test_wrong_gradient_raises_every_time_until_turned_off(monkeypatch):
    for _ in range(2):
        with pytest.raises(CompileError, match=r"first derivative(?s:.*)def wrong_gradient"):
            CpuRowSum(wrong_gradient, ARGUMENTS).gradient([0.3, 1.2])
    monkeypatch.setenv("PROBAD_SELF_CHECK", "0")
    assert CpuRowSum(wrong_gradient, ARGUMENTS).gradient([0.3, 1.2])[1][1] == 0


def test_wrong_hessian_raises():
    with pytest.raises(CompileError, match="second derivative"):
        CpuRowSum(wrong_hessian, ARGUMENTS).hessian([0.3, 1.2])


def test_checked_again_on_request():
    def wrong_further_on(x, a, b):
        return -((x - a) ** 2) * (b if b < 2 else detached(b))

    rows = CpuRowSum(wrong_further_on, ARGUMENTS)
    rows.hessian([0.3, 1.2])
    with pytest.raises(CompileError):
        rows.self_check([0.3, 2.5])


def rejects_negatives(t):
    if t < 0:
        raise ValueError("outside")
    return 1 + t


@pytest.mark.parametrize(
    ("value_at", "slope", "curvature"),
    [
        (lambda t: 1 + abs(t), 1.0, 0.0),
        (lambda t: 1 + abs(t - 1e-13), -1.0, 0.0),
        (lambda t: 1 + max(t, 0) ** 2, 0.0, 2.0),
        (lambda t: 1 + max(t, 0) ** 2, 0.0, 0.0),
        (lambda t: 1 + t + (t >= 0), 1.0, 0.0),
        (lambda t: 1 + t if t >= 0 else -math.inf, 1.0, 0.0),
        (lambda t: 1 + t if t >= 0 else math.nan, 1.0, 0.0),
        (rejects_negatives, 1.0, 0.0),
        (lambda t: 1e16 + t, 1.0, 0.0),
        (lambda t: (1e16 + t) - 1e16, 1.0, 0.0),
        (lambda t: (1e8 + math.sin(t + 1)) - 1e8, math.cos(1), -math.sin(1)),
        (lambda t: math.sin(1e12 * t + 1), 1e12 * math.cos(1), -1e24 * math.sin(1)),
        (lambda t: 1 + t + t * math.exp(-((1e9 * t) ** 2)), 2.0, 0.0),
        (lambda t: float(np.float32(1 + t) ** 3), 3.0, 6.0),
        (lambda t: 1 + t**3, 0.0, 0.0),
        (lambda t: t**4, 0.0, 0.0),
        (lambda t: 1 + abs(t) ** 1.1, 0.0, None),
        (lambda t: 1 + math.copysign(abs(t) ** 1.1, t), 0.0, None),
        (lambda t: 1 + abs(t) ** 2.01, 0.0, 0.0),
    ],
)
def test_kinks_boundaries_and_bad_scaling_are_not_mismatches(value_at, slope, curvature):
    try:
        selfcheck.check(rejects_negatives, value_at, slope, curvature)
    except CompileError as error:
        pytest.fail(f"false alarm: {error}")


def test_right_derivatives_of_awkward_functions_never_raise():
    rng = np.random.default_rng(0)
    confirmed = 0
    for _ in range(20_000):
        offset, height, rate = 10.0 ** rng.uniform([-3, -6, -3], [12, 6, 9])
        phase, cancelled = rng.uniform(0, 6), rng.integers(2)

        def value_at(t, p=(offset, height, rate, phase, cancelled)):
            return p[0] + p[1] * math.sin(p[2] * t + p[3]) - p[4] * p[0]

        slope, curvature = height * rate * math.cos(phase), -height * rate**2 * math.sin(phase)
        confirmed += selfcheck.check(value_at, value_at, slope, curvature)
    assert confirmed > 5000


@pytest.mark.parametrize("error", [1e-3, 0.1, -1.0])
def test_small_errors_are_caught(error):
    with pytest.raises(CompileError):
        selfcheck.check(math.exp, math.exp, 1 + error)
    with pytest.raises(CompileError):
        selfcheck.check(math.exp, math.exp, 1, 1 + 10 * error)
