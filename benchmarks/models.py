"""Four whole models as a user would write them, each with a JAX version and simulated data.

The sizes are those of posteriordb's radon_all, garch11, hmm_example and lotka_volterra.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def radon(q, county, floor, y):
    mu, beta, tau, sigma = q[0], q[1], math.exp(q[2]), math.exp(q[3])
    effects = q[4:]
    total = -0.5 * np.sum(effects**2) - y.size * q[3]
    for i in range(y.size):
        total -= 0.5 * ((y[i] - mu - tau * effects[county[i]] - beta * floor[i]) / sigma) ** 2
    return total


def radon_jax(q, county, floor, y):
    mean = q[0] + jnp.exp(q[2]) * q[4:][county] + q[1] * floor
    return (
        -0.5 * jnp.sum(q[4:] ** 2)
        - y.size * q[3]
        - 0.5 * jnp.sum(((y - mean) / jnp.exp(q[3])) ** 2)
    )


def garch(q, y):
    mu, base, arch, memory = q[0], q[1], q[2], q[3]
    variance, total = 0.25, 0.0
    for t in range(y.size):
        square = (y[t] - mu) ** 2
        total -= 0.5 * (math.log(variance) + square / variance)
        variance = base + arch * square + memory * variance
    return total


def garch_jax(q, y):
    squares = (y - q[0]) ** 2
    _, variances = jax.lax.scan(lambda v, s: (q[1] + q[2] * s + q[3] * v, v), 0.25, squares)
    return -0.5 * jnp.sum(jnp.log(variances) + squares / variances)


def hmm(q, y):
    stay = 1 / (1 + np.exp(-q[:2]))
    transition = np.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])
    belief, total = np.full(2, 0.5), 0.0
    for t in range(y.size):
        ahead = np.zeros(2)
        for j in range(2):
            for i in range(2):
                ahead[j] += belief[i] * transition[i, j]
            ahead[j] *= math.exp(-0.5 * (y[t] - q[2 + j]) ** 2)
        evidence = ahead.sum()
        total += math.log(evidence)
        belief = ahead / evidence
    return total


def hmm_jax(q, y):
    stay = jax.nn.sigmoid(q[:2])
    transition = jnp.array([[stay[0], 1 - stay[0]], [1 - stay[1], stay[1]]])

    def step(belief, emission):
        ahead = (belief[:, None] * transition).sum(axis=0) * emission
        return ahead / ahead.sum(), ahead.sum()

    emissions = jnp.exp(-0.5 * (y[:, None] - q[2:]) ** 2)
    return jnp.log(jax.lax.scan(step, jnp.full(2, 0.5), emissions)[1]).sum()


def predation(u, q):
    return np.array([(q[0] - q[1] * u[1]) * u[0], (q[2] * u[0] - q[3]) * u[1]])


def rk4(q, y):
    u, h, total = np.exp(q[4:]), 0.1, 0.0
    for t in range(y.size):
        k1 = predation(u, q)
        k2 = predation(u + 0.5 * h * k1, q)
        k3 = predation(u + 0.5 * h * k2, q)
        k4 = predation(u + h * k3, q)
        u = u + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        total -= (u[0] - y[t]) ** 2
    return total


def rk4_jax(q, y):
    def slope(u):
        return jnp.array([(q[0] - q[1] * u[1]) * u[0], (q[2] * u[0] - q[3]) * u[1]])

    def step(u, _, h=0.1):
        k1 = slope(u)
        k2 = slope(u + 0.5 * h * k1)
        k3 = slope(u + 0.5 * h * k2)
        k4 = slope(u + h * k3)
        u = u + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return u, u[0]

    return -jnp.sum((jax.lax.scan(step, jnp.exp(q[4:]), y)[1] - y) ** 2)


def _cases():
    rng = np.random.default_rng(0)
    houses = np.sort(rng.integers(386, size=12_573)), rng.random(12_573).round()
    return {
        "radon": (radon, radon_jax, (rng.normal(size=390) / 3, *houses, rng.normal(size=12_573))),
        "garch": (garch, garch_jax, (np.array([0.1, 0.5, 0.3, 0.4]), rng.normal(size=200))),
        "hmm": (hmm, hmm_jax, (np.array([0.7, 2.5, -1.0, 1.0]), rng.normal(size=100))),
        "rk4": (
            rk4,
            rk4_jax,
            (np.array([0.55, 0.3, 0.2, 0.8, 1.0, 0.3]), rng.normal(size=200) + 4),
        ),
    }


CASES = _cases()
