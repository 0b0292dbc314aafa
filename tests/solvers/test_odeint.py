import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate

import probad as pb
from tests.engine.orders import SWEEPS, assert_orders
from tests.marks import slow_except

TIMES = np.array([2.0, 0.0, 0.5, -0.4, 7.0, 2.0])


def oscillator(t, y, omega, force):
    return np.array([y[1], force * math.sin(9 * t) - omega**2 * y[0]])


def exact_oscillator(q):
    """It starts at the time q[3] from (q[2], 0), and is seen at times that q[4] stretches."""
    omega, amplitude, ts = q[0], q[1] ** 2 / (q[0] ** 2 - 81), TIMES * q[4]
    start, speed = q[2] - amplitude * jnp.sin(9 * q[3]), -9 * amplitude * jnp.cos(9 * q[3])
    phase = omega * (ts - q[3])
    return jnp.sum(
        amplitude * jnp.sin(9 * ts) + start * jnp.cos(phase) + speed / omega * jnp.sin(phase)
    )


def solved_oscillator(stiff):
    def total(q, _):
        path = pb.odeint(
            oscillator, [q[2], 0], TIMES * q[4], (q[0], q[1] ** 2), t0=q[3], stiff=stiff
        )
        return path[:, 0].sum()

    return total


SOLVED = {stiff: solved_oscillator(stiff) for stiff in (False, True)}
CASES = [(stiff, *sweeps) for stiff in SOLVED for sweeps in SWEEPS]


@pytest.mark.parametrize(
    "case", slow_except(CASES, (False, "reverse", 1), (True, "reverse", 1)), ids=str
)
def test_three_orders_in_every_input_and_at_an_equilibrium(case):
    stiff, *sweeps = case
    # At the second point y is always 0, and the force shows only in second derivatives.
    for q in [1.3, 2.0, 0.4, 0.0, 1.1], [3.0, 0.0, 0.0, 0.1, 1.0]:
        assert_orders(SOLVED[stiff], np.array(q), None, exact_oscillator, 2e-7, *sweeps)


@pytest.mark.slow
@pytest.mark.parametrize("stiff", [False, True])
def test_the_gradient_at_an_equilibrium_in_large_units(stiff):
    def last(capacity, y0):
        def logistic(t, y):
            return 1e-9 * y * (capacity - 1e12 * y)

        return pb.odeint(logistic, y0, [2.0], stiff=stiff)[0, 0]

    slopes = pb.grad(last, (0, 1))(3e9, 3e-3)
    np.testing.assert_allclose(slopes, [1e-12 * -math.expm1(-6), math.exp(-6)], 1e-6)


def robertson(t, y, rates):
    a, b, c = rates[0] * y[0], rates[1] * y[1] ** 2, rates[2] * y[1] * y[2]
    return c - a, a - b - c, b


@pytest.mark.slow
def test_a_stiff_system_and_its_sensitivities():
    ts, rates = np.logspace(-2, 5, 8), np.array([0.04, 3e7, 1e4])

    def path(logs):
        return pb.odeint(robertson, (1, 0, 0), ts, (np.exp(logs),), stiff=True, max_steps=1000)

    def by_scipy(logs):
        options = {
            "args": (np.exp(logs),),
            "rtol": 1e-12,
            "atol": 1e-18,
            "tfirst": True,
            "mxstep": 10**5,
        }
        return integrate.odeint(robertson, [1, 0, 0], [0, *ts], **options)[1:]

    logs = np.log(rates)
    np.testing.assert_allclose(path(logs), by_scipy(logs), 1e-7)
    differences = [
        (by_scipy(logs + step) - by_scipy(logs - step)) / 2e-4 for step in 1e-4 * np.eye(3)
    ]
    np.testing.assert_allclose(pb.jacobian(path)(logs), np.stack(differences, -1), 1e-5, 1e-8)
    with pytest.warns(pb.ProbadWarning, match="pass stiff=True"):
        assert np.isnan(pb.odeint(robertson, (1, 0, 0), ts, (rates,))).all()


def test_from_python_with_closures_jumps_and_failures():
    def infused(rate, power):
        return lambda t, y: (5.0 if 1 < t < 3.3 else 0.0) + rate * y**power

    for rate in -0.5, -2.0:
        expected = 5 / rate * (math.exp(3 * rate) - math.exp(0.7 * rate))
        assert pb.odeint(infused(rate, 1.0), 0, [2, 4])[1, 0] == pytest.approx(expected, 1e-6)
    assert pb.odeint(infused(1.0, 1.0), 1, []).shape == (0, 1)
    for y0, ts in (1, [0.1, 2]), (np.nan, [1]), (1, [np.inf]), (1, [np.nan]):
        with pytest.warns(pb.ProbadWarning, match="not finite"):
            assert np.isnan(pb.odeint(infused(2.0, 2.0), y0, ts)).all()
    with pytest.warns(pb.ProbadWarning, match="max_steps"):
        assert np.isnan(pb.odeint(infused(-1e6, 1.0), 1, [50], max_steps=100)).all()
    with pytest.raises(ValueError, match="must not be negative"):
        pb.odeint(infused(1.0, 1.0), 1, [1], atol=-1)
    with pytest.raises(ValueError, match="must be a vector"):
        pb.odeint(infused(1.0, 1.0), np.eye(2), [1])


@pytest.mark.slow
def test_the_wrong_number_of_rates():
    with pytest.raises(ValueError, match="one rate for each"):
        pb.odeint(lambda t, y: y[:1], [1, 2], [1])


def decay(t, y, log_rate):
    return pb.distributions.norm.logpdf(
        y, pb.odeint(lambda _, x: -math.exp(log_rate) * (x - 1), 0, [t], max_steps=12)[0, 0], 0.01
    )


@pytest.mark.slow
def test_a_fit_explains_the_failures_that_matter():
    t = np.array([0.001, 0.002, 0.004, 5.0])
    data = {"t": t, "y": -np.expm1(-400 * t)}
    with pytest.warns(pb.ProbadWarning, match="max_steps"):
        result = pb.fit(decay, data, start={"log_rate": -1.0})
    assert not result.converged
    with pytest.raises(pb.DataError, match="max_steps"):
        pb.fit(decay, data, fixed={"log_rate": 9.0})
