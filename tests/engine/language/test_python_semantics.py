"""Ordinary Python whose semantics plain Numba silently changes."""

import numpy as np
import pytest

import probad as pb
from tests.engine.language.differences import assert_gradient

X = np.array([0.31, -0.22, 0.57, 0.13])
K = np.array([0, 1, 2, -3])


def line(a, slope=2.0, *, offset=1.0):
    return a * slope + offset


def scaled(a, power=2, *, by):
    return by * a**power


def test_keyword_only_parameters():
    def function(x):
        some = line(x[0]) * line(x[0], x[1]) * line(x[1], offset=x[2])
        return some + line(x[0], x[1], offset=x[3]) * scaled(x[2], by=x[3])

    assert_gradient(function, X)
    with pytest.raises(pb.CompileError, match="without the keyword argument by"):
        pb.grad(lambda x: scaled(x[0], 3))(X)


def test_keywords_and_defaults_of_inner_functions():
    def function(x):
        rate = x[0]

        def curve(t, speed=rate, level=3.0):
            return np.sin(t * speed) * level

        def sibling(level):
            return curve(level=level, t=2.0)

        rate = x[1]
        return curve(x[2], x[3]) + curve(x[3], level=rate) * sibling(x[2]) + curve(rate)

    assert_gradient(function, X)


def advance(state):
    state[0] += state[1]
    return 2.0


def test_expression_is_evaluated_before_a_later_call_changes_it():
    def function(x):
        state = x.copy()
        return np.sum(np.sin(state + 1) * advance(state) * state)

    assert_gradient(function, X)


def test_arithmetic_of_masks_and_negative_integers():
    def function(x, k):
        either = ((x > 0) + (k > 0)) * x + np.add(x > 0, k > 0) * x + np.dot(x > 0, k < 3)
        return np.sum(np.sin(either) * (np.fmod(k, 2) + np.fmod(k, -2) + 0.5))

    assert_gradient(function, X, K)


def extends(x):
    items = [1]
    items += [x[0]]
    return sum(items)


def replaces_a_pair(x):
    items = [(1, 2)]
    items[0] = (x[0], 2)
    return items[0][0]


@pytest.mark.parametrize("function", [extends, replaces_a_pair])
def test_float_is_not_truncated_to_fit_a_list(function):
    with pytest.raises(pb.CompileError, match="a float put into a list of integers"):
        pb.grad(function)(X)


def test_adding_an_array_to_itself_at_indices():
    def function(x):
        a, order = x.copy(), np.array([1, 2, 0, 0])
        np.add.at(a, order, a)
        np.add.at(order, order, 1)
        np.multiply.at(a, [0, 0], x[1])
        return (a * a * order).sum()

    assert_gradient(function, X)
