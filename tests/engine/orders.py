"""Derivatives of `f(q, data)` to third order along fixed directions, by probad and by JAX."""

import functools

import jax
import numpy as np

import probad as pb
from probad.autodiff.functions import as_compiled

SWEEPS = ("reverse", 1), ("reverse", 3), ("forward", 3)  # the innermost mode, and the order


def directions(q):
    return tuple(np.random.default_rng(1).uniform(-1, 1, (3, len(q))))


@functools.cache
def _nested(f, innermost):
    gradient = pb.value_and_grad(f)

    def reverse(q, u, data):
        value, slopes = gradient(q, data)
        return value, slopes @ u

    def forward(q, u, data):
        return pb.jvp(f, (q, data), (u, None))

    first = {"reverse": reverse, "forward": forward}[innermost]

    def second(q, u, v, data):
        (value, slope), (_, curvature) = pb.jvp(first, (q, u, data), (v, None, None))
        return value, slope, curvature

    return first, second


def by_probad(f, q, data, innermost, order):
    """Return the value and derivatives, of which the first is in the mode `innermost`."""
    (u, v, w), (first, second) = directions(q), _nested(f, innermost)
    if order == 1:
        return np.array(as_compiled(first)._run((q, u, data)))
    lower, higher = pb.jvp(second, (q, u, v, data), (w, None, None, None))
    return np.array([*lower, higher[2]])


def by_jax(f, q, order):
    def lower_orders(q):
        return (f(q),)

    for direction in directions(q)[:order]:

        def lower_orders(q, inner=lower_orders, direction=direction):
            values, tangents = jax.jvp(inner, (q,), (direction,))
            return *values, tangents[-1]

    with jax.enable_x64():
        return np.array(jax.jit(lower_orders)(q))


def assert_orders(f, q, data, exact, rtol, innermost, order):
    """Compare with `exact(q)` in JAX, to a fraction of the largest of the numbers."""
    expected = by_jax(exact, q, order)
    found = by_probad(f, q, data, innermost, order)
    np.testing.assert_allclose(found, expected, rtol=0, atol=rtol * np.abs(expected).max())
