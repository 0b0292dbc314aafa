"""The elementary functions beyond exp and log."""

import itertools
import math
import sys

import mpmath as mp
import numpy as np
import pytest

from probad.engine.language import scalars
from probad.special._elementary.hyperbolic import acosh, asinh, atanh, cosh, sinh, tanh
from probad.special._elementary.inverse_trig import acos, asin, atan, atan2, hypot
from probad.special._elementary.other_bases import cbrt, exp2, log2, log10
from probad.special._elementary.trig import cos, sin, tan
from tests.special.reference import largest_ulp_error

COUNT = 200
HUGE = sys.float_info.max
EDGES = [0.0, 5e-324, 1.0, 2.0, 800.0, HUGE, math.inf]
EDGES += [-x for x in EDGES] + [math.nan]

rng = np.random.default_rng(2)


def spread(lower_decade, upper_decade):
    return rng.choice([-1, 1], COUNT) * 10 ** rng.uniform(lower_decade, upper_decade, COUNT)


ANY = np.concatenate([rng.uniform(-3, 3, COUNT), spread(-20, 20), spread(-320, 308)])
UNIT = np.concatenate([rng.uniform(-1, 1, COUNT), spread(-20, 0), 1 - abs(spread(-15, 0))])
MODERATE = np.concatenate([UNIT, spread(0, 2.8), rng.uniform(695, 710, COUNT)])
# The last is the float that lies nearest to a multiple of π/2.
ANGLES = [*ANY, *spread(5, 7), *np.round(spread(0, 9)) * (math.pi / 2), 6381956970095103 * 2.0**797]

# The exact function, the arguments, and the error allowed in ulp.
CASES = {
    exp2: (lambda x: 2**x, [*UNIT, *rng.uniform(-1075, 1024, COUNT)], 1.5),
    log2: (lambda x: mp.log(x, 2), [*abs(ANY), *(1 + UNIT)], 0.6),
    log10: (mp.log10, [*abs(ANY), *(1 + UNIT)], 0.6),
    cbrt: (lambda x: mp.sign(x) * mp.cbrt(abs(x)), ANY, 1),
    sin: (mp.sin, ANGLES, 1),
    cos: (mp.cos, ANGLES, 1),
    tan: (mp.tan, ANGLES, 1.2),
    asin: (mp.asin, UNIT, 3),
    acos: (mp.acos, UNIT, 3),
    atan: (mp.atan, ANY, 2),
    sinh: (mp.sinh, MODERATE, 3),
    cosh: (mp.cosh, MODERATE, 3),
    tanh: (mp.tanh, ANY, 3),
    asinh: (mp.asinh, ANY, 2),
    acosh: (mp.acosh, 1 + abs(ANY), 3),
    atanh: (mp.atanh, UNIT, 2),
}


def name_of(function):
    return function.name


def assert_like_numpy(function, numpy_function, *args):
    with np.errstate(all="ignore"):
        found, expected = function(*args), numpy_function(*args)
    np.testing.assert_allclose(found, expected, rtol=1e-15, atol=0)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found)[is_number], np.signbit(expected)[is_number])


@pytest.mark.parametrize("function", CASES, ids=name_of)
def test_against_mpmath_and_at_the_edges(function):
    exact, x, bound = CASES[function]
    x = np.array(x)
    assert largest_ulp_error(function(x), exact, x) < bound
    assert_like_numpy(function, getattr(np, function.name), np.array(EDGES))


@pytest.mark.parametrize("function", [atan2, hypot], ids=name_of)
def test_two_arguments(function):
    x = np.concatenate([ANY, ANY])
    y = np.concatenate([ANY * rng.uniform(-1, 1, ANY.size), rng.permutation(ANY)])
    assert largest_ulp_error(function(x, y), getattr(mp, function.name), x, y) < 2
    pairs = np.array(list(itertools.product(EDGES, EDGES))).T
    assert_like_numpy(function, getattr(np, function.name), *pairs)


def test_representable_results_are_exact():
    k, whole = np.arange(-1074.0, 1024), np.arange(1.0, 2000)
    np.testing.assert_array_equal(exp2(k), 2**k)
    np.testing.assert_array_equal(log2(2**k), k)
    decades = np.arange(-300, 309)
    np.testing.assert_array_equal(log10([float(f"1e{d}") for d in decades]), decades)
    np.testing.assert_array_equal(cbrt(whole**3), whole)
    np.testing.assert_array_equal(hypot(whole**2 - 1, 2 * whole), whole**2 + 1)
    assert [atan(1.0), asin(1.0), acos(-1.0)] == [math.pi / 4, math.pi / 2, math.pi]


def test_nextafter_and_binary_exponent():
    pairs = np.array(list(itertools.product(EDGES, EDGES))).T
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(scalars._next_after(*pairs), np.nextafter(*pairs))
    np.testing.assert_array_equal(scalars._binary_exponent(ANY), np.frexp(ANY)[1] - 1)
