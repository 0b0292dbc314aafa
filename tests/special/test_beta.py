import functools
import itertools
import math

import mpmath as mp
import numpy as np
import pytest
import scipy.special

from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.special._beta import betaln
from probad.special._gamma_differences import log_poch, tetragamma_diff

SIZES = (1e-100, 1e-9, 0.004, 0.7, 2.9, 3.2, 47.0, 1e7, 1e18, 1e100)


def either(_, is_poch, a, b):
    return log_poch(a, b) if is_poch else betaln(a, b)


@functools.cache
def row_sum(is_poch):
    return CpuRowSum(either, [Column(np.zeros(1)), Constant(int(is_poch)), Variable(), Variable()])


@functools.cache
def exact(x):
    """gammaln and its first two derivatives."""
    return mp.loggamma(x).real, mp.digamma(x), mp.psi(1, x)


@pytest.mark.parametrize("is_poch", [False, True])
def test_nothing_cancels_whatever_the_sizes(is_poch):
    negative = [(47.0, -3.0), (1e18, -3.0), (0.7, -0.3), (0.7, -1.5), (-2.3, 0.1)]
    for a, b in [*itertools.product(SIZES, SIZES), *negative[0 if is_poch else 2 :]]:
        with mp.workdps(230):
            first, total = np.array(exact(mp.mpf(a))), np.array(exact(mp.mpf(a) + b))
            second = np.zeros(3) if is_poch else np.array(exact(mp.mpf(b)))
            value, (in_a, aa), (in_b, bb) = (
                first[0] + second[0] - total[0],
                first[1:] - total[1:],
                second[1:] - total[1:],
            )
        expected = np.array([value, in_a, in_b, aa, -total[2], -total[2], bb], float)
        computed = np.concatenate(row_sum(is_poch).hessian(np.array([a, b])), axis=None)
        sign = -1 if is_poch else 1
        np.testing.assert_allclose(computed, sign * expected, rtol=1e-13, err_msg=f"{a}, {b}")


def test_the_difference_of_tetragamma_does_not_cancel():
    negative = [(47.0, -3.0), (0.7, -0.3), (0.7, -1.5), (-2.3, 0.1), (-7.9, 0.4)]
    points = [*itertools.product(SIZES[1:-1], SIZES[1:-1]), *negative]
    with mp.workdps(60):
        expected = [float(mp.psi(2, mp.mpf(a) + b) - mp.psi(2, a)) for a, b in points]
    np.testing.assert_allclose(tetragamma_diff(*np.transpose(points)), expected, rtol=1e-13)


def test_betaln_special_values_match_scipy():
    values = (-3, -1.5, -1, -0.5, 0, 0.5, 1, 2, math.inf, math.nan)
    a, b = np.transpose(list(itertools.product(values, values)))
    expected = np.where(np.isnan(a + b), math.nan, scipy.special.betaln(a, b))
    np.testing.assert_allclose(betaln(a, b), expected, rtol=1e-14, atol=1e-15)
