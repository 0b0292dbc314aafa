"""Inner functions as values: passed on, stored and returned, with Python's late binding."""

import functools
import math

import numpy as np
import pytest

import probad as pb
from probad.engine.frontend.closures import lifted
from probad.engine.frontend.data_indices import NegativeIndexError, with_data_arguments
from tests.engine.language.differences import (
    assert_close,
    assert_gradient,
    assert_hessian,
    gradient,
)

X = np.array([0.31, -0.22, 0.57])


def euler(f, y, steps, *args):
    for step in range(steps):
        y = y + 0.1 * f(0.1 * step, y, *args)
    return y


def twice(f, z):
    return f(f(z))


def decay(rate):
    return lambda z, power=1: math.exp(-rate * z) ** power


def passes_closures(x):
    def rhs(t, y, shift):
        return inner(y) * rates[::-1] + pair[1] * t + shift

    def inner(y):
        return np.sin(y * pair[0])

    rates, pair = x * x, (x[0], x[1])
    total = euler(rhs, x, 3, x[2]).sum() + decay(x[0])(x[1], power=2) + twice(decay(x[1]), x[2])
    total += twice(lambda a: twice(lambda b: math.sin(a * b), x[0]), x[1])
    both = (lambda z: z * x[0], math.sin, lambda *zs: zs[0] * zs[1] * total)
    last = both[2](twice(both[0], x[1]), both[1](x[2]))
    return last + functools.reduce(lambda a, b: a * x[0] + b, x)


def binds_late(x):
    def scaled(z):
        return math.sin(scale * z) + buffer[0]

    buffer, total, scale = np.zeros(1), 0.0, 1
    for i in range(3):
        total += twice(scaled, x[i])
        buffer[0] = scale = x[i] * total
        if x[i] > 0:
            total += twice(lambda z: z * x[i] + total, scale)  # noqa: B023

        def now(z, i=i, weight=total):
            return z * x[i] * weight

        if i == 0:
            first = now
        total += twice(now, 0.5) + first(0.3) + twice(lambda z, a=scale: z * a, total)
    return total


def counts(x):
    count = x[0]

    def bump(step: float, _: np.ndarray | None = None) -> float:
        nonlocal count
        count += step
        count *= step
        return count

    return count + bump(x[1]) * bump(x[2]) + count


@pytest.mark.parametrize("function", [binds_late, counts])
def test_derivatives_flow_through_what_is_captured(function):
    assert_gradient(function, X)


@pytest.mark.slow
@pytest.mark.parametrize("function", [passes_closures, binds_late])
def test_hessians(function):
    assert_gradient(function, X)
    assert_hessian(function, X)


def test_a_closure_can_be_differentiated_in_compiled_code():
    def slopes(x):
        def wave(z):
            return math.sin(x[0] * z) * x[1]

        return pb.grad(wave)(x[2]) + 2 * pb.jvp(wave, (x[2],), (x[1],))[1]

    def by_hand(x):
        return x[0] * math.cos(x[0] * x[2]) * x[1] * (1 + 2 * x[1])

    assert_close(pb.grad(slopes)(X), gradient(by_hand, X), 1e-10)


def stores_then_assigns(x):
    scale = x[0]
    stored = (lambda z: z * scale, 1)
    scale = x[1]  # at fault
    return stored[0](x[2])


def keeps_the_first(x):
    for i in range(3):  # at fault
        if i == 0:
            kept = (lambda: x[i], 0)  # noqa: B023
    return kept[0]()


def passes_a_counter(x):
    count = 0.0

    def bump(z):  # at fault
        nonlocal count
        count += z
        return count

    return twice(bump, x[0])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (stores_then_assigns, "assignment to scale"),
        (keeps_the_first, "assignment to i"),
        (passes_a_counter, "nonlocal count"),
    ],
)
def test_a_stale_capture_is_refused(function, words):
    with pytest.raises(pb.CompileError, match=rf"{words}.*\n.*\n.*# at fault"):
        pb.grad(function)(X)


def test_a_closure_can_be_lifted_from_python():
    def made(rate, weights):
        return lambda z, shift=rate, how="sum": math.sin(rate * z) * weights.sum() + shift

    (function, values), (same, _) = lifted(made(2.0, X)), lifted(made(3.0, 2 * X))
    assert function is same
    assert function(*values, 0.5) == made(2.0, X)(0.5)
    slopes = pb.grad(lambda v, z: function(*v, z))(values, 0.5)
    assert_close(slopes[0], 0.5 * math.cos(1.0) * X.sum(), 1e-14)
    assert_close(slopes[1], np.full(3, math.sin(1.0)), 1e-14)
    assert slopes[2] == 1
    assert lifted(twice) == (twice, ())


@pytest.mark.slow
def test_a_missing_label_is_refused_as_an_index_in_a_closure():
    def effect(x, group):
        return twice(lambda z: z * x[group], 1.0)

    slopes = pb.grad(with_data_arguments(effect, ["group"]))
    assert_close(slopes(X, 2), [0, 0, 2 * X[2]], 1e-15)
    with pytest.raises(NegativeIndexError):
        slopes(X, -1)
