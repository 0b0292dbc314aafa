"""`custom_jvp` and `stop_gradient`."""

import math
import pickle

import jax.numpy as jnp
import numba
import numpy as np
import pytest
from scipy import special

import probad as pb
from tests.engine.orders import SWEEPS, assert_orders
from tests.marks import slow_except


@pb.custom_jvp
def lambert(x):
    """Bisection, which has no derivative of its own."""
    low, high = 0.0, 10.0
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if middle * math.exp(middle) < x else (low, middle)
    return low


@lambert.defjvp
def _(primals, tangents):
    w = lambert(primals[0])
    return w, tangents[0] / (math.exp(w) * (1 + w))


@pb.custom_jvp(nondiff_argnums=(1,))
def scaled_powers(x, power, scale):
    return pb.stop_gradient((scale * x**power, scale))


@scaled_powers.defjvp
def _(power, primals, tangents):
    (x, scale), (dx, dscale) = primals, tangents
    value = scaled_powers(x, power, scale)
    return value, (value[0] * (power * dx / x + dscale / scale), dscale)


@pb.custom_jvp
def product(x, y, n):
    return pb.stop_gradient(x * y * n)


product.defjvps(lambda dx, _, x, y, n: dx * y * n, lambda dy, value, x, y, n: value * dy / y, None)


@pb.custom_jvp
def divide(b, a):
    return b / a


@divide.defjvp
def _(primals, tangents):
    """As for a linear solver, it calls its function on the tangents."""
    (b, a), (db, da) = primals, tangents
    x = divide(b, a)
    return x, divide(db - da * x, a)


@pytest.mark.parametrize("sweeps", slow_except(SWEEPS, ("reverse", 1)), ids=str)
def test_a_rule_that_calls_its_function_on_tangents(sweeps):
    def quotient(q, _):
        return divide(math.sin(q[0]), q[1] * q[0])

    exact = lambda q: jnp.sin(q[0]) / (q[1] * q[0])  # noqa: E731
    assert_orders(quotient, np.array([0.7, 1.2]), None, exact, 1e-12, *sweeps)


def mixture_of_rules(q, _):
    total = 0.0
    for k in range(1, 4):
        powers, scale = scaled_powers(q, k, q[0] * q[1])
        if k != 2:
            total += lambert(powers[k - 1] * math.exp(powers[k - 1])) * scale
    return total + product(np.sin(q), q[2], 3).sum()


def plain_mixture(q):
    return (q[0] + q[2] ** 3) * (q[0] * q[1]) ** 2 + 3 * jnp.sin(q).sum() * q[2]


@pytest.mark.parametrize("sweeps", slow_except(SWEEPS, ("reverse", 1)), ids=str)
def test_rules_serve_three_orders(sweeps):
    assert_orders(mixture_of_rules, np.array([0.7, 1.2, 0.9]), None, plain_mixture, 1e-12, *sweeps)


def test_a_rule_in_a_fit_and_from_python_and_numba():
    def shifted(x, a):
        return -0.5 * (x - lambert(a)) ** 2

    result = pb.fit(shifted, {"x": np.array([0.5, 1.0, 1.5, 1.0])}, start={"a": 1.0})
    assert result.params["a"] == pytest.approx(math.e) and not result.problems
    assert result.stderr["a"] == pytest.approx(math.e, 1e-6)
    assert pickle.loads(pickle.dumps(result)).params["a"] == result.params["a"]
    expected = pytest.approx(special.lambertw(2.0).real)
    assert (
        lambert(2.0) == expected
        and numba.njit(lambda x: lambert(pb.stop_gradient(x)))(2.0) == expected
    )


def test_stop_gradient_is_not_taken_for_an_error():
    slopes = pb.grad(lambda x: np.sum(x * pb.stop_gradient((x, 2))[0]))(np.array([3.0, 4.0]))
    assert slopes.tolist() == [3, 4]


def test_a_rule_that_differs_from_the_function_is_used_with_a_warning_and_can_be_replaced():
    square = pb.custom_jvp(lambda x: x * x)
    with pytest.raises(pb.CompileError, match="has no rule"):
        pb.grad(square)(3.0)
    square.defjvp(lambda primals, tangents: (square(*primals), 5 * tangents[0]))
    with pytest.warns(pb.ProbadWarning, match="Check the rule"):
        assert pb.grad(square)(3.0) == 5
    square.defjvp(lambda primals, tangents: (square(*primals), 2 * primals[0] * tangents[0]))
    assert pb.grad(square)(3.0) == 6
    square.defjvp(lambda primals, tangents: 2 * primals[0] * tangents[0])
    with pytest.raises(pb.CompileError, match=r"must return \(value, tangent\)"):
        pb.grad(square)(3.0)


@pytest.mark.slow
def test_a_fit_with_a_wrong_rule_has_no_errors():
    wrong = pb.custom_jvp(lambda x: x * x)
    wrong.defjvp(lambda primals, tangents: (wrong(*primals), primals[0] * tangents[0]))
    with pytest.warns(pb.ProbadWarning, match="Check the rule"):
        result = pb.fit(
            lambda x, mu: -wrong(x - mu) - mu**4, {"x": np.arange(5.0)}, start={"mu": 1.0}
        )
    assert [each.code for each in result.problems] == ["doubtful_derivative"]
