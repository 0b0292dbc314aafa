"""`wofz`, `voigt_profile`, `stdtr`, `rel_entr` and `softmax`, against mpmath and SciPy."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import probad as pb
from probad import special
from tests.special.reference import assert_derivatives_close, exact_derivatives
from tests.special.third_order import assert_third_close

INF, NAN = math.inf, math.nan


def wofz(x, y):
    z = mp.mpc(x, y)
    return mp.exp(-z * z) * mp.erfc(-1j * z)


def voigt(x, sigma, gamma):
    unit = sigma * mp.sqrt(2)
    return wofz(x / unit, gamma / unit).real / (unit * mp.sqrt(mp.pi))


def stdtr(df, t):
    tail = mp.betainc(df / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2
    return tail if t < 0 else 1 - tail


@pytest.mark.slow
def test_wofz():
    xs, ys = [0, 1e-9, -0.7, 3.1, 7.06, 7.08, -20, 1e5], [0, 1e-30, 1e-3, 0.8, 6.5, 40, -1e-3, -2.2]
    z = np.add.outer(xs, 1j * np.array(ys))
    with mp.workdps(250):
        expected = np.reshape([complex(wofz(each.real, each.imag)) for each in z.flat], z.shape)
    found = special.wofz(z)
    assert_allclose(found.real, expected.real, 1e-12)
    assert_allclose(found.imag, expected.imag, 1e-12, 1e-100)
    edges = [0, 2.5, 1e200, INF, complex(0, INF), complex(0, -30), complex(1, NAN)]
    assert_allclose(special.wofz(edges), scipy.special.wofz(edges), 1e-13)


def test_voigt_profile_with_either_scale_at_zero():
    grid = np.ix_([0, 0.4, -9, 1e4, INF, NAN], [0, 1e-3, 1.5], [0, 1e-20, 0.3, 200])
    assert_allclose(special.voigt_profile(*grid), scipy.special.voigt_profile(*grid), 1e-12)
    assert np.isnan(special.voigt_profile(0, [-1, 1], [1, -1])).all()


def test_stdtr():
    points = [*itertools.product([0.05, 1, 4.5, 300], [-1e20, -35, -1.2, 0, 1e-9, 0.7, 50])]
    with mp.workdps(60):
        expected = [float(stdtr(*map(mp.mpf, point))) for point in points]
    assert_allclose(special.stdtr(*np.transpose(points)), expected, 1e-12)
    edges = np.ix_([-1, 0, 3, INF, NAN], [-INF, -2, INF, NAN])
    expected = scipy.special.stdtr(*edges)
    expected[[0, 1, -1]] = NAN
    assert_allclose(special.stdtr(*edges), expected, 1e-13)


def test_rel_entr():
    grid = np.ix_(*[[-1, 0, 1e-300, 0.3, 2, 1e300, NAN]] * 2)
    assert_allclose(special.rel_entr(*grid), scipy.special.rel_entr(*grid), 1e-14)
    x = 0.3 + 1e-12
    assert_allclose(special.rel_entr(x, 0.3), float(x * mp.log1p((x - 0.3) / mp.mpf(0.3))), 1e-14)


def test_softmax():
    x = np.random.default_rng(0).normal(1e3, 5, (2, 3, 4))
    x[0, 1, 2] = -INF
    for name, axis in itertools.product(("softmax", "log_softmax"), (None, 0, -2, (0, 2))):
        expected = getattr(scipy.special, name)(x, axis)
        assert_allclose(getattr(special, name)(x, axis), expected, 1e-13, 1e-15, strict=True)
    assert_allclose(special.log_softmax([0, -50]), [-math.exp(-50), -50], 1e-15)
    assert np.isnan(special.softmax([[-INF, -INF], [NAN, 0]], 1)).all()
    assert special.softmax(np.empty((0, 2)), 0).shape == (0, 2)


@pytest.mark.slow
def test_softmax_in_compiled_code():
    def function(x):
        rows = scipy.special.softmax(x, axis=1) + scipy.special.log_softmax(x.T, -2).T
        return rows + scipy.special.softmax(x) * scipy.special.softmax([x[0, 0], 1.0])[0]

    x = np.array([[0.3, 2.0, -1.0], [4.0, 4.0, 0.5]])
    assert_allclose(pb.jvp(function, (x,), (x,))[0], function(x), 1e-13)
    slopes = pb.grad(lambda x: special.log_softmax(x)[0])(np.array([0.0, -50.0]))
    assert_allclose(slopes, [math.exp(-50), -math.exp(-50)], 1e-14)


def softmax_of_three(a, b, c):
    shares = special.softmax(np.array([a, b, c]))
    return shares[0] + special.log_softmax((a, b, c))[1]


def exact_softmax_of_three(*x):
    total = mp.fsum(map(mp.exp, x))
    return mp.exp(x[0]) / total + x[1] - mp.log(total)


DERIVATIVES = {
    "wofz": (
        lambda x, y: (
            special.wofz(x + 1j * y).real + 2 * special.wofz(np.array([x + 1j * y]))[0].imag
        ),
        lambda x, y: wofz(x, y).real + 2 * wofz(x, y).imag,
        [(0, 0), (0.7, 0), (-1.3, 0.4), (1.1, -0.8), (30, 2)],
    ),
    "voigt_profile": (
        special.voigt_profile,
        voigt,
        [(0, 1.5, 0.3), (0.7, 1, 0), (-2, 1.2, 0.4), (50, 1, 2)],
    ),
    "stdtr": (special.stdtr, stdtr, [(0.7, -3), (4.5, 0.3), (30, 2), (6, -40)]),
    "rel_entr": (special.rel_entr, lambda x, y: x * mp.log(x / y), [(0.3, 2), (1e-9, 1e4)]),
    "softmax": (softmax_of_three, exact_softmax_of_three, [(1, 1, 1), (0.3, -2, 4)]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", DERIVATIVES)
def test_three_derivatives(name):
    function, reference, points = DERIVATIVES[name]
    every = tuple(range(len(points[0])))
    for point in (tuple(map(float, each)) for each in points):
        value, gradient = pb.value_and_grad(function, every)(*point)
        found = value, gradient, pb.hessian(function, every)(*point)
        expected = exact_derivatives(reference, point, digits=120)
        assert_derivatives_close(found, expected, (1e-12, 1e-11, 1e-10))
        units = [abs(each) or 1 for each in point]
        assert_third_close(function, reference, point, [True] * len(point), units)
