"""A loop reuses the memory of its earlier temporaries, and never that of an array still in use."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import probad as pb
from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.engine.runtime import native

F = np.eye(4) * 0.9 + np.eye(4, k=1) * 0.1
H = np.array([[1.0, 0.0, 0.5, 0.0], [0.0, 1.0, 0.0, 0.5]])
WIDE = 1000  # entries, so that a few hundred iterations fill many blocks


def kalman(theta, y):
    Q, R = np.exp(theta[0]) * np.eye(4), np.exp(theta[1]) * np.eye(2)
    mean, P, total = np.zeros(4), np.eye(4), 0.0
    for t in range(len(y)):
        mean, P = F @ mean, F @ P @ F.T + Q
        error, S = y[t] - H @ mean, H @ P @ H.T + R
        gain = np.linalg.solve(S, H @ P).T
        total -= 0.5 * (error @ np.linalg.solve(S, error) + np.log(np.linalg.det(S)))
        mean, P = mean + gain @ error, P - gain @ H @ P
    return total


def value_of(function, theta, *data):
    return CpuRowSum(function, [Variable(theta.shape), *map(Constant, data)]).value(theta)


@pytest.fixture
def small_arena():
    """Make a call on a thread whose arena is new, and can hold no more than 32 MB."""
    limit = ctypes.c_int64.from_address(native._runtime().limit_address)

    def run(*call):
        usual, limit.value = limit.value, 32 << 20
        try:
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(*call).result()
        finally:
            limit.value = usual

    return run


def test_a_kalman_filter_takes_constant_memory(small_arena):
    theta, y = np.array([-1.0, 0.2]), np.random.default_rng(0).normal(size=(100_000, 2))
    assert value_of(kalman, theta, y[:5000]) == pytest.approx(kalman(theta, y[:5000]), rel=1e-12)
    halves = [value_of(kalman, theta, half) for half in np.split(y, 10)]
    assert small_arena(value_of, kalman, theta, y) == pytest.approx(sum(halves), rel=1e-3)


def recurrence(theta, count):
    """Arrays that live for one iteration, for several, and until the end, some only as views."""
    grid = np.linspace(0.0, 1.0, WIDE)
    old, new = grid * theta[0], grid + theta[1]
    view, rare, pair = old[::-1], new, (old, new)
    for k in range(count):
        inner = new
        for _ in range(k % 3 * 40):
            inner = 0.99 * inner + 0.01 * view[0] * grid
        old, new = new, 0.5 * old + 0.4 * inner + 0.01 * theta[0] * (pair[k % 2][7] + grid)
        if k % 97 == 0:
            view = (new * theta[1] + k)[::-2]
        if k == 5:
            rare = new * new
        if k % 61 == 0:
            pair = pair[1], new - 1.0
    return old.sum() + new @ grid + view.sum() + rare @ grid + pair[0].sum() + pair[1] @ grid


def test_arrays_that_are_carried_survive_in_every_mode(small_arena):
    theta = np.array([0.3, 0.7])
    expected = recurrence(theta, 300)
    slopes = [recurrence(theta + 1e-20j * step, 300).imag * 1e20 for step in np.eye(2)]
    assert small_arena(value_of, recurrence, theta, 300) == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(small_arena(pb.jacfwd(recurrence), theta, 300), slopes, rtol=1e-11)
    np.testing.assert_allclose(pb.grad(recurrence)(theta, 300), slopes, rtol=1e-11)
    with pytest.raises(MemoryError):  # the reverse sweep needs them all
        small_arena(pb.grad(recurrence), theta, 300)


def test_rows_that_each_fill_several_blocks(small_arena):
    def row(count, theta):
        state = np.full(WIDE, theta[0])
        for _ in range(count):
            state = 0.999 * state + theta[1]
        return state.sum()

    counts, theta = np.array([3, 4000, 0, 900, 5000] * 4), np.array([2.0, 0.01])
    rows = CpuRowSum(row, [Column(counts), Variable((2,))])
    expected = WIDE * (10 - 8 * 0.999**counts).sum()
    assert small_arena(rows.value, theta) == pytest.approx(expected, rel=1e-11)


def test_a_list_that_grows_in_a_loop_survives():
    def collected(theta, count):
        state, firsts = np.full(WIDE, theta[0]), [0.0]
        for k in range(count):
            state = 0.999 * state + k
            firsts.append(state[0])
        return sum(firsts)

    theta = np.array([2.0])
    assert value_of(collected, theta, 700) == pytest.approx(collected(theta, 700), rel=1e-12)
