"""Gradients of loops that overwrite an array or a list whose length is not a constant."""

import numpy as np
import pytest

import probad as pb


def shift_down(v, t):
    for i in range(len(v) - 1):
        v[i] = v[i + 1] * t


def shift_up(v, t):
    for i in range(len(v) - 1, 1, -1):
        v[i] = v[i - 2] * v[i - 1]


def shift_by_a_view(v, t):
    ahead = v[1:]
    for i in range(len(ahead)):
        v[i] = ahead[i] * t


def recurrence_in_a_branch(v, t):
    if t > -5:
        for i in range(len(v) - 3):
            v[i + 3] = v[i] * t
        v[v > 100] = t


def alternating_buffers(v, t):
    spare = v * t
    for step in range(len(v) - 1):
        new, old = (spare, v) if step % 2 else (v, spare)
        for i in range(len(v)):
            new[i] = old[i] * t


def rows_cleared(v, t):
    rows = v.reshape(4, 2)
    for i in range(len(v) // 2 - 1):
        t *= rows[i + 1, 0]
        rows[i] = 0.0
    v[0] = t


def items_cleared(v, t):
    items = [each * t for each in v]
    for i in range(len(v) // 2 - 1):
        if i > 2:
            raise ValueError
        t *= items[2 * i + 2]
        items[2 * i], items[2 * i + 1] = 0.0, 0.0
    items[0] = t
    v[:] = np.array(items)


def items_read_twice(v, t):
    items, total = [t] * len(v), 0.0
    for i in range(len(v)):
        items[i] = np.sin(v[i])
    for item in items:
        total += item * item
    for item in items:
        total += item * t
    for i in range(len(v)):
        items[i] = total
    v[:] = np.array(items)


@pytest.mark.parametrize(
    "update",
    [
        shift_down,
        shift_up,
        shift_by_a_view,
        recurrence_in_a_branch,
        alternating_buffers,
        rows_cleared,
        items_cleared,
        items_read_twice,
    ],
)
def test_gradient_agrees_with_a_complex_step(update, monkeypatch):
    def total(x):
        v = x * x
        update(v, x[0])
        return (v * x).sum()

    monkeypatch.setenv("PROBAD_SELF_CHECK", "0")
    x = np.linspace(0.6, 1.3, 8)
    exact = [total(x + step).imag * 1e30 for step in 1e-30j * np.eye(8)]
    np.testing.assert_allclose(pb.grad(total)(x), exact, rtol=1e-13, atol=1e-25)
