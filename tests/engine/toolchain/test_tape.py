"""The reverse sweep's tape: its record of the path taken, and its size."""

import math
import sys

import numpy as np
import pytest

import probad as pb
from probad.backends.arguments import Constant, Variable
from tests.engine.oracle import assert_exact


@pytest.fixture(autouse=True)
def _unchecked(monkeypatch):
    monkeypatch.setenv("PROBAD_SELF_CHECK", "0")


def set_before_break(flags, rate, weight):
    level, total = 0.25, 0.0
    for stage in range(3):
        for flag in flags:
            if stage not in (0, 3):
                break
            if flag == 3 or flags[-1] == 0:
                level = 2 / rate**2
                break
        for flag in flags:
            if flags[flag % 4] == 2:
                pass
        for factor in (weight, float(stage if flags[3] == 0 else 2), 1.25):
            total += math.sin(factor * level)
    return total


@pytest.mark.parametrize("flags", [[0, 1, 2, 0], [1, 3, 1, 1], [1, 1, 1, 1]])
def test_value_set_before_a_break_in_a_loop_that_is_unrolled(flags):
    assert_exact(set_before_break, [Constant(np.array(flags)), Variable(), Variable()], [0.9, 0.6])


def nested(a, outer, inner):
    state = a
    for _ in range(outer):
        for _ in range(inner):
            state = a * math.cos(state)
    return state


def counts_down(a, start, stop):
    state = a
    while start != stop:
        state, start = a * math.cos(state), start - 1
    return state


def constant_count(a):
    state = a
    for _ in range(2**61 + 1):
        state = a * math.cos(state)
    return state


@pytest.mark.parametrize(
    ("transform", "function", "counts"),
    [
        (pb.grad, nested, (1, sys.maxsize)),
        (pb.grad, nested, (2**61 + 1, 1)),  # 8 bytes, once it has wrapped around
        (pb.grad, nested, (2**32, 2**32)),
        (pb.hessian, nested, (2**31, 2**30 + 1)),
        (pb.grad, counts_down, (2, 5)),
        (pb.grad, constant_count, ()),
    ],
)
def test_tape_whose_size_overflows_is_a_memory_error(transform, function, counts):
    with pytest.raises(MemoryError):
        transform(function)(0.5, *counts)


@pytest.mark.parametrize("counts", [(0, sys.maxsize), (4, -3), (-sys.maxsize, 2)])
def test_loop_that_never_runs_needs_no_tape(counts):
    assert pb.grad(nested)(0.5, *counts) == 1


def test_loop_with_a_break_may_have_any_bound():
    def halved(a, limit):
        for _ in range(limit):
            a = a * a
            if a < 0.1:
                break
        return a

    assert pb.grad(halved)(0.5, sys.maxsize) == 4 * 0.5**3
