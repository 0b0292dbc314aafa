import itertools
import math
import os
import subprocess
import sys
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest

from probad.special._elementary.exponential import exp, expm1, log, log1p, pow
from probad.special._elementary.logarithms import log_ratio
from tests.special.reference import assert_identical, largest_ulp_error

COUNT = 600
TINY, HUGE = 5e-324, sys.float_info.max
QUIET_NAN, SIGNALLING_NAN = np.array([0xFFF8000000000123, 0x7FF00000000007A2], "u8").view(float)
NOT_FINITE = [math.inf, -math.inf, math.nan, QUIET_NAN, SIGNALLING_NAN]

rng = np.random.default_rng(1)


def between(lower, upper):
    return rng.uniform(lower, upper, COUNT)


def either_side(lower_decade, upper_decade):
    return rng.choice([-1, 1], COUNT) * 10 ** between(lower_decade, upper_decade)


EXP_ARGUMENTS = [between(-1.1, 1.1), between(-750, 711), between(-746, -700), between(709, 710)]
ARGUMENTS = {
    exp: (mp.exp, EXP_ARGUMENTS),
    expm1: (
        mp.expm1,
        [*EXP_ARGUMENTS, between(0.33, 0.41), between(-40, 40), either_side(-323, 0)],
    ),
    log: (mp.log, [between(0.5, 2), 10 ** between(-323, 308), 1 + either_side(-16, -1), [HUGE]]),
    log1p: (
        mp.log1p,
        [
            between(-1, 1),
            between(0.41, 0.65),
            either_side(-20, 0),
            10 ** between(-323, 308),
            -1 + 10 ** between(-15.9, 0),
            [HUGE, HUGE / 2, HUGE / 4],
        ],
    ),
}


@pytest.mark.parametrize("function", ARGUMENTS, ids=lambda function: function.name)
def test_within_two_ulp(function):
    exact, ranges = ARGUMENTS[function]
    x = np.concatenate(ranges)
    assert largest_ulp_error(function(x), exact, x) < 2


def test_pow_is_within_two_ulp_up_to_overflow_and_underflow():
    near_root_two = between(1.39, 1.44)  # where the logarithm's series is slowest
    bases = [between(0.5, 2), 10 ** between(-323, 308), 1 + either_side(-15, -1), near_root_two]
    exponents = [between(-750, 712) / np.log(base) for base in bases]
    a = np.concatenate([*bases, near_root_two, between(0, 10), between(-9, 0)])
    b = np.concatenate(
        [*exponents, between(690, 709) / np.log(near_root_two), between(-5, 5), between(-9, 9) // 1]
    )
    assert largest_ulp_error(pow(a, b), mp.power, a, b) < 2


def test_log_ratio_is_accurate_where_the_ratio_is_not():
    y = np.concatenate([10 ** between(-323, 308), between(1, 4), between(1, 4)])
    x = np.concatenate([10 ** between(-323, 308), between(1, 4), y[-COUNT:] + either_side(-15, -1)])
    assert largest_ulp_error(log_ratio(x, y), lambda x, y: mp.log(x / y), x, y) < 3


@pytest.mark.parametrize(
    ("function", "standard", "x"),
    [
        (exp, np.exp, [0.0, -0.0, TINY, -TINY, 709.79, -745.13, -745.14, HUGE, -HUGE]),
        (expm1, np.expm1, [0.0, -0.0, TINY, -TINY, 1e-300, 709.79, -38.0, HUGE, -HUGE]),
        (log, np.log, [0.0, -0.0, 1.0, -TINY, -1.0, -HUGE]),
        (log1p, np.log1p, [0.0, -0.0, TINY, -TINY, -1.0, -1 - 2**-52, -HUGE]),
    ],
)
def test_special_values(function, standard, x):
    x = np.array(x + NOT_FINITE)
    with np.errstate(all="ignore"):
        assert_identical(function(x), standard(x))


def test_pow_has_the_special_cases_of_c99():
    bases = [0.0, 0.25, 1.0, 4.0, math.inf]
    exponents = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 2.0**51 + 0.5, 2.0**52 + 1, 2.0**53, HUGE, math.inf]
    signed = [[math.nan, *values, *np.negative(values)] for values in (bases, exponents)]
    pairs = list(itertools.product(*signed))
    with np.errstate(all="ignore"):
        expected = np.array([np.float64(a) ** np.float64(b) for a, b in pairs])
    assert_identical(pow(*np.transpose(pairs)), expected)
    assert np.isnan([pow(2.0, SIGNALLING_NAN), pow(SIGNALLING_NAN, 2.0)]).all()


def test_pow_is_exact_when_the_result_is_a_float():
    x = either_side(-323, 308)
    assert_identical(pow(x, 1.0), x)
    whole = np.arange(1.0, 20_000)
    assert_identical(pow(-whole, 3.0), -whole * whole * whole)
    assert_identical(pow(whole * whole, 0.5), whole)
    assert_identical(pow(2.0, np.arange(-1074, 1024)), np.ldexp(1.0, np.arange(-1074, 1024)))
    assert_identical(pow(10.0, np.arange(23)), np.array([float(10**k) for k in range(23)]))


def test_all_of_this_holds_on_a_baseline_processor():
    """Rerun this file without fused multiply-add: on x86-64, with SSE2 alone."""
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not baseline"]
    run = subprocess.run(
        [*command, "-p", "no:cacheprovider"],
        env={**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
