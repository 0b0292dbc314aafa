"""Ordinary code that Enzyme silently gets wrong without the engine's fixes."""

import math

import mpmath as mp
import numpy as np
import pytest

import probad as pb
from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from tests.engine.oracle import assert_exact, needed_strong_zero
from tests.special.reference import exact_derivatives

X = np.array([-1.3, 0.4, 2.2, -0.1, 0.9, 1.7, -2.4, 0.6])
CODES = np.array([0, 1, 2, 3, 4, 3, 1, 0])
A, B = Variable(), Variable()


@pytest.fixture(autouse=True)
def _unchecked(monkeypatch):
    monkeypatch.setenv("PROBAD_SELF_CHECK", "0")


def test_elif_chain_that_becomes_a_switch():
    def chain(y, codes, p, q):
        a, b, total = math.exp(p), math.sin(q), 0.0
        for i in range(y.size):
            k = codes[i]
            if k == 0 or k == 3:
                m = a
            elif k == 1:
                m = b
            elif k == 2:
                m = p * q * y[i] / b
            else:
                m = math.log(a + y[i] ** 2)
            total -= (y[i] - m) ** 2
        return total

    assert_exact(chain, [Constant(X), Constant(CODES), A, B], [0.3, -0.7])


def test_tuple_indexed_by_data():
    def pick(x, k, a, b):
        means = (a * b, math.sin(a), b, a, a * b)
        return -((x - means[k]) ** 2) * b

    assert_exact(pick, [Column(X), Column(CODES), A, B], [0.3, -0.7])


def slope(u, rates):
    return np.array([rates[0] * u[0] - u[0] * u[1], rates[1] * u[0] * u[1] - u[1]])


def test_array_rebound_in_a_loop():
    def integrate(x, steps, rates):
        u, total = rates * rates, 0.0
        for _ in range(steps):
            k = slope(u, rates)
            u = u + 0.1 * slope(u + 0.05 * k, rates)
            total -= (u[0] - x) ** 2
        return total

    assert_exact(integrate, [Column(X[:2]), Constant(6), Variable((2,))], [0.8, 1.1])


@pytest.mark.parametrize("b", [1.7, -1.0])
def test_variable_that_is_sometimes_data(b):
    def mixed(x, y, b, s):
        m = x
        if b > 0.0:
            m = b * x
        total = 0.0
        for i in range(y.size):
            total -= 0.5 * ((y[i] - m[i]) / s) ** 2 + math.log(s)
        return total

    x = X.copy()
    assert_exact(mixed, [Constant(x), Constant(X[::-1].copy()), A, B], [b, 0.6])
    np.testing.assert_array_equal(x, X)


def guarded_power(x, a, b):
    z = x + a
    return b * z**1.7 if z > 0 else 0.0


def guarded_root(x, a, b):
    return b * math.sqrt(x - a) if x > a else 0.0


def guarded_exponential(x, a, b):
    z = 1000 * x + a
    return b * (1.0 if z > 30 else math.exp(z)) + a * a


def guarded_division(x, a, b):
    k = math.floor(x)
    return (a * b / k if k != 0 else 0.0) ** 2


def guarded_product(x, a, b):
    limit = math.inf if x > 0 else x
    return a * b * limit if limit < math.inf else a


@pytest.mark.parametrize(
    "row", [guarded_power, guarded_root, guarded_exponential, guarded_division, guarded_product]
)
def test_branch_not_taken_stays_out_of_the_fast_code(row):
    rows = assert_exact(row, [Column(np.tile(X, 5)), A, B], [0.3, -0.7])
    assert not needed_strong_zero(rows)


def test_guarded_division_is_not_hoisted_out_of_its_loop():
    def invariant(y, zero, a, b):
        scale, total = a * zero, 0.0
        for value in y:
            if scale > value**2:
                total += math.sin(b / scale * value)
            total += math.sin(b * value + scale + a)
        return total

    rows = assert_exact(invariant, [Constant(X), Constant(0.0), A, B], [0.3, -0.7])
    assert not needed_strong_zero(rows)


def test_nan_that_is_computed_and_then_discarded():
    def discarding(x, a, b):
        candidate = b * math.sqrt(x - a)
        return candidate if x > a else 0.0

    arguments = [Column(X), A, B]
    expected = CpuRowSum(guarded_root, arguments).hessian([0.3, -0.7])
    for got, wanted in zip(
        CpuRowSum(discarding, arguments).hessian([0.3, -0.7]), expected, strict=True
    ):
        np.testing.assert_allclose(got, wanted, rtol=1e-13)


def test_hessian_where_the_adjoint_is_zero():
    def residual(x, dose, a):
        return -((x - a * a) ** 2) / 2 + (dose / a) ** 1.5

    for dose in (np.zeros(1), np.ones(1)):  # the first needs strong-zero code
        _, _, hessian = CpuRowSum(residual, [Column(np.ones(1)), Column(dose), A]).hessian([1.0])
        assert hessian[0, 0] == pytest.approx(-4 + 3.75 * dose[0], rel=1e-14)


@pytest.mark.parametrize("h", [0.7, 1.0, 1.6])
def test_zero_raised_to_a_parameter(h):
    def hill(dose, k, h):
        u = (dose / k) ** h
        return u / (1 + u)

    assert_exact(hill, [Column(np.array([0.0, 0.5, 2.0])), A, B], [1.3, h])


def test_zero_parameter_raised_to_data():
    def power(x, a):
        return a**x

    _, gradient, hessian = CpuRowSum(power, [Column(np.array([0.0, 1, 2, 3])), A]).hessian([0.0])
    assert (gradient[0], hessian[0, 0]) == (1, 2)


def test_logarithm_of_a_tiny_density():
    def outlier(x, w, mu):
        return math.log(w * math.exp(-0.5 * (x - mu) ** 2) + (1 - w) * math.exp(-0.5 * x * x))

    assert_exact(outlier, [Column(np.array([30.0])), A, B], [0.4, 0.01], rtol=1e-9)


def test_quotient_of_tiny_numbers():
    def ratio(x, a, b):
        return math.exp(-a * x) / (math.exp(-a * x) + math.exp(-b * x))

    assert_exact(ratio, [Column(np.array([450.0])), A, B], [1.0, 1.001], rtol=1e-9)


def test_list_that_grows():
    def growing(x, length, a, b):
        terms = [a]
        for _ in range(length):
            terms.append(math.sin(terms[-1]) * b + x)
        return sum([term * term for term in terms])

    assert_exact(growing, [Column(X[:2]), Constant(20), A, B], [0.3, -0.7])


def test_parameter_tested_for_equality():
    def tested(x, a, b):
        if a == 1.0:
            return a * a * b * x
        return a * a * b * x + (a - 1) ** 3

    assert_exact(tested, [Column(X), A, B], [1.0, -0.7])


def test_logaddexp_of_equal_arguments():
    def tie(a, b):
        return np.logaddexp(a, b)

    _, gradient, hessian = CpuRowSum(tie, [A, B]).hessian([0.0, 0.0])
    np.testing.assert_allclose(gradient, [0.5, 0.5], rtol=1e-15)
    np.testing.assert_allclose(hessian, [[0.25, -0.25], [-0.25, 0.25]], rtol=1e-15)


def test_infinite_derivative_is_not_reported_as_zero():
    def root(a):
        return math.sqrt(a)

    assert CpuRowSum(root, [A]).gradient([0.0])[1][0] == math.inf


def factorial(x, n):
    return 1.0 if n == 0 else x * factorial(x, n - 1)


def test_recursion_keeps_its_adjoint():
    assert CpuRowSum(factorial, [A, Constant(3)]).gradient([1.5])[1][0] == 3 * 1.5**2


def test_square_root_of_a_complex_array():
    def decay(p, frequencies):
        root = np.sqrt((p[0] + 1j * frequencies) ** 2 + p[1] * (1 + 1j * frequencies))
        return np.sum(((p[0] - root) / (p[0] + root) * np.exp(-root)).real)

    def exact(a, b):
        roots = [mp.sqrt((a + 1j * w) ** 2 + b * (1 + 1j * w)) for w in X[:3].tolist()]
        return sum(mp.re((a - root) / (a + root) * mp.exp(-root)) for root in roots)

    p = np.array([1.2, 0.45])
    _, gradient, hessian = exact_derivatives(exact, p.tolist())
    np.testing.assert_allclose(pb.grad(decay)(p, X[:3]), gradient, rtol=1e-12)
    np.testing.assert_allclose(pb.jacfwd(decay)(p, X[:3]), gradient, rtol=1e-12)
    np.testing.assert_allclose(pb.hessian(decay)(p, X[:3]), hessian, rtol=1e-12)
