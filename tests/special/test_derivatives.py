"""The rule of every primitive, through the engine and against mpmath."""

import functools

import mpmath as mp
import numpy as np
import pytest

from probad import special
from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.distributions._shared import gamma_density, genlog
from probad.distributions._shared import gumbel_tails as tails
from probad.errors import CompileError
from probad.special import _gamma
from probad.special._bessel import scaled
from probad.special._elementary import (
    exponential,
    hyperbolic,
    inverse_trig,
    logarithms,
    other_bases,
    square_root,
    trig,
)
from tests.special import exact
from tests.special.reference import assert_derivatives_close, exact_derivatives

TOLERANCES = (1e-13, 1e-12, 1e-12)

ONE_ARGUMENT = {
    exponential.exp: (mp.exp, [-700, 0, 1.3, 700]),
    exponential.expm1: (mp.expm1, [-300, 0, 1e-20, 1.3]),
    exponential.log: (mp.log, [1e-150, 1, 1.3, 1e150]),
    exponential.log1p: (mp.log1p, [-1 + 1e-15, 0, 1e-20, 1e150]),
    square_root.sqrt: (mp.sqrt, [1e-200, 1.3, 1e200]),
    other_bases.cbrt: (lambda x: mp.sign(x) * mp.cbrt(abs(x)), [-8, 1e-180, 1.3, 1e180]),
    other_bases.exp2: (lambda x: 2**x, [-1000, 0, 1.3]),
    other_bases.log2: (lambda x: mp.log(x, 2), [1e-150, 1.3, 1e150]),
    other_bases.log10: (mp.log10, [1e-150, 1.3, 1e150]),
    trig.sin: (mp.sin, [0, 1.3, -100]),
    trig.cos: (mp.cos, [0, 1.3, -100]),
    trig.tan: (mp.tan, [0, 1e-20, 1.57, -100]),
    inverse_trig.asin: (mp.asin, [0, 1e-20, -0.3, 1 - 1e-9]),
    inverse_trig.acos: (mp.acos, [0, 1e-20, -0.3, 1 - 1e-9]),
    inverse_trig.atan: (mp.atan, [0, 1e-20, 1.3, -1e100, 1e200]),
    hyperbolic.sinh: (mp.sinh, [0, 1.3, -700]),
    hyperbolic.cosh: (mp.cosh, [0, 1.3, -700]),
    hyperbolic.tanh: (mp.tanh, [0, 1e-20, 1.3, -25, 300, 800]),
    hyperbolic.asinh: (mp.asinh, [0, 1e-20, -1.3, 1e150, 1e200]),
    hyperbolic.acosh: (mp.acosh, [1 + 1e-9, 1.3, 1e150, 1e200]),
    hyperbolic.atanh: (mp.atanh, [0, 1e-20, -0.3, 1 - 1e-9]),
    special.erf: (mp.erf, [0, 1e-20, 1.3, -20, 1e3]),
    special.erfc: (mp.erfc, [0, -1.3, 20]),
    special.erfcx: (exact.erfcx, [-26, -1.3, 0, 0.4, 7, 1e6, 1e100]),
    special.erfinv: (mp.erfinv, [0, 1e-20, -0.3, 0.9, 1 - 1e-15]),
    special.ndtr: (mp.ncdf, [-37, -1.3, 0, 1e-20, 9, 30]),
    special.log_ndtr: (exact.log_ndtr, [-1e100, -1e4, -170, -1.3, 0, 0.4, 9, 37, 1e3]),
    special.ndtri: (exact.ndtri, [1e-150, 0.01, 0.4, 1 - 1e-15]),
    special.i0e: (exact.i0e, [-1e6, -1.3, 1e-20, 7.9, 8.1, 25, 1e15, 1e100]),
    special.i1e: (exact.i1e, [-1e6, -1.3, 1e-20, 7.9, 8.1, 25, 1e15, 1e100]),
    scaled.log_i0e: (lambda x: mp.log(exact.i0e(x)), [0.2, 13, 1e6, 1e150]),
    special.expit: (lambda x: 1 / (1 + mp.exp(-x)), [-700, -1.3, 0, 1e-20, 40, 700]),
    special.log_expit: (lambda x: -mp.log1p(mp.exp(-x)), [-1e4, -40, 0, 1.3, 700]),
    special.softplus: (lambda x: mp.log1p(mp.exp(x)), [-700, -1.3, 0, 40, 1e4]),
    special.logit: (exact.logit, [1e-150, 0.3, 0.5, 0.5 + 1e-12, 1 - 1e-15]),
    special.log1mexp: (exact.log1mexp, [-700, -40, -0.7, -0.6, -1e-150]),
    _gamma.gammaln: (lambda x: mp.loggamma(x).real, [-3.3, 1e-100, 1, 2.5, 1e100]),
    _gamma.gamma: (mp.gamma, [-3.3, 1e-100, 1, 2.5, 160]),
    _gamma.digamma: (mp.digamma, [-3.3, 0.2, 2.5, 1e100]),
    tails._reversed_hazard: (lambda h: mp.exp(h) / mp.expm1(mp.exp(h)), [-50, -0.1, 0.1, 6]),
    tails.gumbel_l_sf: (lambda h: mp.exp(-mp.exp(h)), [-700, -20, 0.3, 6, 800]),
    tails.gumbel_l_cdf: (lambda h: -mp.expm1(-mp.exp(h)), [-700, -20, 0.3, 6, 800]),
    tails.gumbel_l_logcdf: (
        lambda h: mp.log(-mp.expm1(-mp.exp(h))),
        [-1e4, -700, -39, -20, -0.4, -1e-3, 0.3, 6, 800],
    ),
}

SEVERAL_ARGUMENTS = {
    exponential.pow: (
        mp.power,
        [(1.3, 2.5), (1e-100, 0.3), (1e100, -0.7), (2, 0), (1, 1), (3, 2)],
    ),
    inverse_trig.hypot: (
        mp.hypot,
        [(3, -4), (0, 2), (1e200, 3e200), (1e-200, -3e-200), (1, 1e-20)],
    ),
    inverse_trig.atan2: (mp.atan2, [(3, -4), (0, 2), (2, 0), (1e150, 3e150), (1e-150, -3e-150)]),
    genlog._genlog_i1: (
        lambda y, c, scale: (mp.log1p(c * y / scale) / c - y / (scale + c * y)) / c,
        [(1.7, c, 1.3) for c in (1e-12, -0.127, 0.19, 0.3, -0.76, 40)],
    ),
    special.xlog1py: (lambda x, y: x * mp.log1p(y), [(2, 3), (0, 3), (2, 1e-20), (0, -1 + 1e-15)]),
    special.logaddexp: (exact.logsumexp, [(1, 2), (3, 3), (0, -700), (-1e4, -1e4 + 40), (800, 1)]),
    logarithms.xlogy: (lambda x, y: x * mp.log(y), [(2, 3), (0, 3), (0, 1e-200)]),
    logarithms.log_ratio: (lambda x, y: mp.log(x / y), [(2, 3), (1e-150, 1e150)]),
    genlog.genlog: (
        lambda y, c, scale: mp.log1p(c * y / scale) / c if c else y / scale,
        [
            *[(1.7, c, 1.3) for c in (0, 1e-12, -1e-7, -0.127, -0.128, 0.19, 0.192, -0.76, 40)],
            (0, 0.3, 2),
            (1e200, 2, 1.3),
        ],
    ),
    gamma_density.log_gamma_density: (
        lambda y, a, scale: (a - 1) * mp.log(y) - y / scale - mp.loggamma(a) - a * mp.log(scale),
        [(3.1, 2.5, 1.2), (3.1, 3, 1.2), (1e-20, 1, 1), (1e-100, 0.01, 3), (9, 400, 1.25)],
    ),
}


# Compiling is the slow part, so functions of one argument share a row function.
GROUP_SIZE = 6


@functools.cache
def one_of(f0, f1, f2, f3, f4, f5):
    def row(_, which, x):
        if which == 0:
            return f0(x)
        if which == 1:
            return f1(x)
        if which == 2:
            return f2(x)
        if which == 3:
            return f3(x)
        return f4(x) if which == 4 else f5(x)

    return row


def one_row(row, *arguments):
    return CpuRowSum(row, [Column(np.zeros(1)), *arguments])


def each_point(table):
    return [
        pytest.param(function, point, id=f"{function.name}-{point}")
        for function, (_, points) in table.items()
        for point in points
    ]


@pytest.mark.parametrize(("function", "x"), each_point(ONE_ARGUMENT))
def test_functions_of_one_argument(function, x):
    functions = list(ONE_ARGUMENT)
    group, which = divmod(functions.index(function), GROUP_SIZE)
    row = one_of(*(2 * functions)[group * GROUP_SIZE :][:GROUP_SIZE])
    computed = one_row(row, Constant(which), Variable()).hessian(np.array([x], float))
    expected = exact_derivatives(ONE_ARGUMENT[function][0], [x])
    assert_derivatives_close(computed, expected, TOLERANCES)


@functools.cache
def of_all_arguments(function):
    if len(function.partials) == 2:
        return one_row(lambda _, a, b: function(a, b), Variable(), Variable())
    return one_row(lambda _, a, b, c: function(a, b, c), Variable(), Variable(), Variable())


@pytest.mark.parametrize(("function", "point"), each_point(SEVERAL_ARGUMENTS))
def test_functions_of_several_arguments(function, point):
    computed = of_all_arguments(function).hessian(np.array(point, float))
    expected = exact_derivatives(SEVERAL_ARGUMENTS[function][0], point)
    assert_derivatives_close(computed, expected, TOLERANCES)


@pytest.mark.parametrize(
    ("b", "gradient", "hessian"),
    [(2, [0, 0], [[2, 0], [0, 0]]), (2.5, [0, 0], [[0, 0], [0, 0]])],
)
def test_pow_at_a_zero_base(b, gradient, hessian):
    computed = of_all_arguments(exponential.pow).hessian(np.array([0.0, b]))
    assert_derivatives_close(computed, (0, gradient, hessian), TOLERANCES)


def power(b, a):
    return a**b


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [(-2, 3, (-8, 12, -12)), (-2, -1, (-0.5, -0.25, -0.25)), (0, 1, (0, 1, 0)), (0, 0, (1, 0, 0))],
)
def test_pow_with_the_exponent_in_the_data(a, b, expected):
    total = CpuRowSum(power, [Column(np.array([b], float)), Variable()])
    assert_derivatives_close(total.hessian(np.array([a], float)), expected, TOLERANCES)


def test_polygamma_is_differentiated_in_x_alone():
    def row(n, x):
        return _gamma.polygamma(n, x)

    total = CpuRowSum(row, [Column(np.array([3])), Variable()])
    expected = [float(mp.polygamma(n, 2.5)) for n in (3, 4, 5)]
    assert_derivatives_close(total.hessian(np.array([2.5])), expected, TOLERANCES)
    with pytest.raises(CompileError, match="polygamma"):
        of_all_arguments(_gamma.polygamma).hessian(np.array([3, 2.5]))


def test_log1mexp_does_not_square_a_tiny_argument():
    computed = one_row(lambda _, a: special.log1mexp(-1e-200 * a), Variable()).hessian(np.ones(1))
    assert_derivatives_close(computed, (np.log(1e-200), 1, -1), TOLERANCES)
