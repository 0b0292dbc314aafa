import math
import pickle

import numpy as np
import pytest

from probad.backends.arguments import Column, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.engine import selfcheck
from probad.engine.runtime.exceptions import Raised
from probad.engine.selfcheck import paths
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
    rows = CpuRowSum(wrong_gradient, ARGUMENTS)
    for _ in range(2):
        with pytest.raises(
            CompileError, match=r"first derivative(?s:.*)def wrong_gradient"
        ) as info:
            rows.check_new_path([0.3, 1.2], "gradient")
    assert info.value.entries.tolist() == [False, True]
    assert str(pickle.loads(pickle.dumps(info.value))) == str(info.value)
    rows.self_check([0.3, 1.2], held=np.array([False, True]))
    monkeypatch.setenv("PROBAD_SELF_CHECK", "0")
    rows.self_check([0.3, 1.2])


def test_wrong_hessian_raises():
    rows = CpuRowSum(wrong_hessian, ARGUMENTS)
    rows.hessian([0.3, 1.2])
    with pytest.raises(CompileError, match="second derivative"):
        rows.self_check([0.3, 1.2])


def test_rows_on_a_rare_path_are_found():
    def wrong_in_few_rows(x, a):
        return -((x - (detached(a) if x > 50 else a)) ** 2)

    x = np.linspace(-1, 2, 100_000)
    CpuRowSum(wrong_in_few_rows, [Column(x), Variable()]).self_check([0.5])
    x[[70_001, 83_456]] = 60
    with pytest.raises(CompileError, match="x > 50"):
        CpuRowSum(wrong_in_few_rows, [Column(x), Variable()]).self_check([0.5])


def test_the_first_row_with_each_flag_is_found_in_a_few_passes():
    flags, visited = np.ones(10_000, dtype=int), []
    flags[[17, 4000, 4001, 9999]] = 3, 5, 7, 9

    def path_of(block):
        visited.append(len(block))
        return int(np.bitwise_or.reduce(flags[block.start : block.stop]))

    assert list(paths.rows_with(0b1111, path_of, range(10_000))) == [0, 17, 4000, 9999]
    assert sum(visited) < 30_000


def branching(t):
    return t if t > 0 else -t


def check(value_at, slope, curvature=None):
    """Check a function of the step, as if its code had branches."""
    section = selfcheck.LineFunction(value_at, slope, curvature)
    return selfcheck.check(branching, np.ones(1), lambda _: section)


def rejects_negatives(t):
    if t < 0:
        raise Raised(ValueError, ("outside",), None).exception([], list)
    return 1 + t


def test_a_failure_to_compile_does_not_skip_the_check():
    def value_at(t):
        if t:
            raise CompileError("no code")
        return 1.0

    with pytest.raises(CompileError, match="no code"):
        check(value_at, 1.0)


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
        check(value_at, slope, curvature)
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
        confirmed += check(value_at, slope, curvature)
    assert confirmed > 5000


@pytest.mark.parametrize("error", [1e-3, 0.1, -1.0])
def test_small_errors_are_caught(error):
    with pytest.raises(CompileError):
        check(math.exp, 1 + error)
    with pytest.raises(CompileError):
        check(math.exp, 1, 1 + 10 * error)
