import math

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import special as jax_special
from scipy import integrate, optimize, special

import probad as pb
from tests.engine.orders import SWEEPS, assert_orders
from tests.marks import slow_except


def roots(q, _):
    cube = pb.root(lambda x, a: x**3 - a * q[1], 0, 10 * q[2], (q[0],))
    x = pb.fsolve(lambda x: [x[0] * x[1] - q[0], np.log(x[0] / x[1]) - cube * q[2]], [1, 3])
    return x[0] + 2 * x[1]


def exact_roots(q):
    half = (q[0] * q[1]) ** (1 / 3) * q[2] / 2
    return jnp.sqrt(q[0]) * (jnp.exp(half) + 2 * jnp.exp(-half))


@pytest.mark.parametrize("sweeps", slow_except(SWEEPS, ("reverse", 1)), ids=str)
def test_three_orders_of_roots(sweeps):
    assert_orders(roots, np.array([2.0, 0.7, 1.1]), None, exact_roots, 1e-12, *sweeps)


def test_roots_from_python():
    def equation(kind, c):
        return lambda x: (x**3 - c, math.tan(x), (x > c) - 0.5, math.log(x) - c)[kind]

    assert pb.root(equation(0, 8e-30), -np.inf, 1e100) == pytest.approx(2e-10, 1e-15)
    assert pb.root(equation(0, 0.0), 2, -1) == pytest.approx(0, abs=1e-100)
    assert pb.root(equation(0, 8.0), 2, 5) == 2
    assert pb.root(equation(3, 1.0), 0, 5) == pytest.approx(math.e, 1e-15)
    for kind, reason in (0, "opposite signs"), (1, "a pole"), (2, "a jump"):
        with pytest.warns(pb.ProbadWarning, match=reason):
            assert math.isnan(pb.root(equation(kind, 1.2), 1.1, 2))


@pytest.mark.slow
def test_hard_systems():
    def system(x, kind):
        if kind == 0:  # Rosenbrock's
            return np.array([10 * (x[1] - x[0] ** 2), 1 - x[0]])
        if kind == 1:  # Powell's, badly scaled
            return np.array([1e4 * x[0] * x[1] - 1, np.exp(-x).sum() - 1.0001])
        if kind == 2:  # singular at the start
            return np.array([x[0] ** 2 + x[1] - 3, x[1] ** 3 + x[1] - 10])
        return np.arctan(x) if kind == 3 else x**2 + 1

    for kind, start in enumerate([[-1.2, 1], [0, 1], [1e-300, 0], [30, -4]]):
        assert np.abs(system(pb.fsolve(system, start, kind), kind)).max() < 1e-14
    with pytest.warns(pb.ProbadWarning, match="no solution"):
        assert np.isnan(pb.fsolve(system, [1, 2], 4)).all()


def integrand(x, q, kind):
    if kind == 0:
        return math.exp(-q[0] * x)
    if kind == 1:
        return (x - q[1]) ** (q[0] - 1) * (q[2] - x) ** -0.5
    if kind == 5:
        return math.sqrt(q[2] ** 2 - x * x) * x ** q[0]
    if kind == 2:
        return (1 + x * x) ** -q[0]
    if kind == 3:  # zero, and so is its slope
        return (math.cosh(q[0]) - 1) * math.cos(40 * x)
    return 1.0 + x if x > 0.3 else 2.0


def integral(q, given):
    kind, lower, upper = given
    return pb.quad(integrand, (q[1] if kind < 5 else 0.0) + lower, q[2] + upper, (q, kind))


def beta(a, b):
    return jnp.exp(jax_special.gammaln(a) + jax_special.gammaln(b) - jax_special.gammaln(a + b))


INTEGRALS = [
    ((5, 0.0, 0.0), [0.0, 0.0, 1.5], lambda q: beta((q[0] + 1) / 2, 1.5) / 2 * q[2] ** (q[0] + 2)),
    (
        (0, 0.0, 0.0),
        [1.5, 2.0, -1.0],
        lambda q: (jnp.exp(-q[0] * q[1]) - jnp.exp(-q[0] * q[2])) / q[0],
    ),
    (
        (0, 0.0, 0.0),
        [1.5, 1.0, 1.0],
        lambda q: (jnp.exp(-q[0] * q[1]) - jnp.exp(-q[0] * q[2])) / q[0],
    ),
    ((0, 0.0, np.inf), [0.02, 1.0, 0.0], lambda q: jnp.exp(-q[0] * q[1]) / q[0]),
    ((1, 0.0, 0.0), [0.6, 0.0, 2.0], lambda q: beta(q[0], 0.5) * (q[2] - q[1]) ** (q[0] - 0.5)),
    ((2, -np.inf, np.inf), [0.7, 0.0, 0.0], lambda q: beta(0.5, q[0] - 0.5)),
    (
        (3, 0.0, 0.0),
        [0.0, 0.0, 9.0],
        lambda q: (jnp.cosh(q[0]) - 1) * (jnp.sin(40 * q[2]) - jnp.sin(40 * q[1])) / 40,
    ),
    *(
        ((4, 0.0, 0.0), [0.0, -1.0, upper], lambda q: 0.255 - 2 * q[1] + q[2] + q[2] ** 2 / 2)
        for upper in (1.0, 0.3002)
    ),
]


@pytest.mark.parametrize("sweeps", slow_except(SWEEPS, ("reverse", 1)), ids=str)
@pytest.mark.parametrize(("given", "q", "exact"), INTEGRALS)
def test_three_orders_of_integrals(given, q, exact, sweeps):
    assert_orders(integral, np.array(q), given, exact, 1e-7, *sweeps)


def hard(x, kind, a):
    if kind == 0:
        return math.exp(-0.5 * ((x - a) / 0.01) ** 2)
    if kind == 1:
        return x**a
    if kind == 2:
        return x**3 / (math.exp(x) - 1)
    if kind == 3:
        return math.sin(a * x) / x
    return math.exp(-a * x) if kind == 4 else (x * (1 - x)) ** a


def test_hard_integrals_from_python():
    peak, inf = 0.01 * math.sqrt(2 * math.pi), np.inf
    for limits, args, exact in [
        ((-inf, inf), (0, 13.0), peak),
        ((-20, 20), (0, 5.0), peak),
        ((0, 1), (1, -0.99), 100),
        ((inf, 1), (1, -1.01), -100),
        ((0, 0), (1, -0.5), 0),
        ((0, inf), (2, 0.0), math.pi**4 / 15),
        ((-1, 1), (3, 300.0), 2 * special.sici(300)[0]),
        ((0, inf), (4, 1e9), 1e-9),
        ((0, inf), (4, 1e-9), 1e9),
        ((0, 1), (5, -0.8), special.beta(0.2, 0.2)),
    ]:
        assert pb.quad(hard, *limits, args) == pytest.approx(exact, 1e-9), args
    for limits, args in [
        ((0, 1), (1, -1.0)),
        ((1, inf), (1, -0.5)),
        ((0, inf), (3, 1.0)),
        ((0, np.nan), (1, 1.0)),
    ]:
        with pytest.warns(pb.ProbadWarning, match="quad"):
            assert math.isnan(pb.quad(hard, *limits, args))


def with_scipy(k):
    area, _ = integrate.quad(lambda x: abs(x - 1) * math.exp(-k * x), 0, 3, points=[1.0])
    root = optimize.brentq(lambda x, c: x * x - c, 0, 5, args=(k,), xtol=1e-14)
    (other,) = optimize.fsolve(lambda x: x**3 - k, 1.0, xtol=1e-13)
    old = integrate.odeint(
        lambda y, t, c: [-c * y[0]], [1], np.linspace(1, 2, 3), args=(k,), rtol=1e-11, atol=1e-12
    )
    new = integrate.solve_ivp(lambda t, y: -k * t * y, (0, k), [1.0], rtol=1e-11, atol=1e-12)
    return area + root + other + old[-1, 0] + new.y[0, -1] + new.t[-1] + new.success


@pytest.mark.slow
def test_scipy_solvers_are_compiled():
    value, slope = pb.value_and_grad(with_scipy)(1.3)
    assert value == pytest.approx(with_scipy(1.3), 1e-9)
    assert slope == pytest.approx((with_scipy(1.3001) - with_scipy(1.2999)) / 2e-4, 1e-5)


@pytest.mark.slow
def test_solvers_inside_each_other():
    def median(rate):
        return pb.root(lambda m: pb.quad(lambda x: rate * math.exp(-rate * x), 0, m) - 0.5, 0, 50)

    def double(a):
        return pb.quad(lambda y: pb.quad(lambda x: math.sin(a * x), 0, y), 0, 1)

    assert pb.hessian(median)(2.0) == pytest.approx(math.log(2) / 4, 1e-9)
    assert pb.grad(double)(1.0) == pytest.approx(2 * math.sin(1) - 1 - math.cos(1), 1e-9)
