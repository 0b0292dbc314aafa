"""Lists of arrays and of lists, global lists, and generator expressions."""

import math

import numpy as np
import pytest

import probad as pb
from probad.autodiff.functions import CompiledFunction
from tests.engine.language.differences import (
    along,
    assert_close,
    assert_gradient,
    assert_hessian,
    gradient,
)

X = np.array([0.31, -0.22, 0.57])
Y = np.array([0.8, -1.1, 0.4])
WEIGHTS = [1, 0.5, 0.25]
TABLE = [[1, 2, 3.5], [4.0, 5, 6]]


def grows(x, y):
    """The list moves twice, and each item depends on the last two."""
    states = [x, y * 1.0]
    for step in range(20):
        if states[-1][step % 3] > 0:
            states.append(np.sin(states[-1] * states[-2]) + x)
        else:
            states.append(states[-1] * 0.5 + x[0])
    total = 0.0
    for place, state in enumerate(states):
        total += state[place % 3] * states[-place][0]
    return total


def aliases(x, y):
    """An item is the array itself, so a write through either name is seen through both."""
    state, rows = x * y, []
    for step in range(4):
        rows.append(state)
        state[step % 3] *= rows[0][1] + x[2]
        if step == 1:
            state = state * x
    rows[-1][0] += rows[0][0] ** 2
    rows[0][1:] = rows[1][:-1]
    return (rows[0] * rows[2]).sum() + state[0] * rows[1][2]


def overwrites(x, y):
    rows = [x * x, x * y, np.cos(x)]
    for step in range(5):
        rows[step % 3] = rows[(step + 1) % 3] * x + np.sin(rows[step % 3])
        rows[0], rows[2] = rows[2], rows[0]
    rows.insert(1, rows.pop() * rows[0])
    del rows[0]
    rows = rows[::-1] + [x] * 2
    rows.extend([rows[0] * rows[-1]])
    return rows[-1] @ rows[1]


def holds_data(x, y):
    """Some items have derivatives and some have none."""
    rows = [x if z > 0 else y for z in y] + [y[::-1], x[1:]]
    total = 1.0
    for row in rows:
        total = math.sin(total * row[1]) + row[0] * x[0]
    return total


def holds_tuples(x, y):
    pairs = [(i, x[i] * y[i], np.exp(x[: i + 1])) for i in range(3)]
    order = [(-i, x[i] * x[0]) for i in range(3)]
    order.reverse()
    places = [i for i in range(3) if (-i, i) in [(-1, 1), (-2, 2)]]
    first = order[0][1] * x[places[0]] * (order == order[:])
    return first + sum(weight * values[i] * values.sum() for i, weight, values in pairs)


def holds_lists(x, y):
    triangle = [[x[i] * x[j] for j in range(i + 1)] for i in range(3)]
    groups = [[] for _ in range(2)]
    for row in triangle:
        for entry in row:
            groups[int(entry > 0)].append(entry * y[0])
    triangle[1][0] = x[2] ** 3
    return sum(groups[0]) * sum(groups[1]) + triangle[1][0] * triangle[2][1]


def powers(x, count):
    return [x**power for power in range(1, count + 1)]


def in_a_loop(x, y):
    total = 0.0
    for i in range(3):
        rows = powers(x * y[i] + total, i + 1)
        total += sum(rows)[i] * 0.1
    return total


def stacks(x, y):
    return np.array([np.cos(x * z) for z in y])[1] @ np.concatenate(powers(x, 2))[2:5]


def joins(x, y):
    rows = powers(x, 2)
    return np.column_stack(rows)[2, 1] * np.vstack(rows)[0, 1] + np.hstack(rows)[4] * y[0]


def joins_matrices(x, y):
    blocks = [np.outer(x[:2], x * z) for z in y]
    return np.stack(blocks, axis=-2)[1, 2, 0] * np.concatenate(blocks, axis=1)[1, 5]


def splits(x, y):
    first, second = np.split(np.concatenate((x * y, x * x)), 2)
    return first @ second + np.array_split(x, 2)[1][0] ** 3


def mixes_with_arrays(x, y):
    items, shifted = [x[0], 2.0, x[1]], y.copy()
    shifted += items
    scaled = (x - [1.0, 2.0, 3.0]) * items / (1, 2, 3)
    return scaled.sum() + np.exp(items)[0] + np.cumsum(items)[2] * shifted[0] + items @ x


def reads_globals(x, y):
    total, turned = 0.0, WEIGHTS[1:] + WEIGHTS[:1]
    turned.append(x[0])
    for i in range(len(WEIGHTS)):
        total += WEIGHTS[i] * x[i] ** 2 * turned[i + 1]
    for factor in (1, 0.5, x[0]):
        total *= factor + y[0]
    return total + (x * WEIGHTS).sum() * (np.array(TABLE) @ x)[0] + TABLE[1][2] * x[0]


def generates(x, y):
    first, second = (z * z for z in x[:2])
    nested = sum(sum(z * w for w in x) * z for z in x if z > 0)
    stops_early = any(x[i] > 0 for i in range(9)) + 2 * all(x[i] > 0 for i in range(9))
    terms = (a * b * scale for a, b in zip(x, y))  # noqa: B905, F821
    scale = first  # noqa: F841
    return sum(terms, second) * stops_early + nested * sum(1 for z in y if z > 0)


def generates_lists(x, y):
    extremes = max(z * x[0] for z in x) * min(z * z for z in x)
    products = np.array(list(z * w for z in x for w in x))  # noqa: C400
    totals = math.fsum(z**3 for z in x) + math.prod(z + i for i, z in enumerate(x))
    return extremes + products[5] * totals + sum(x * x * z for z in y)[1]


def stars(x, y):
    first, *rest = x
    *most, last = x[0], y[1], x[2]
    return cubic(*x) + cubic(first, *rest) * last + cubic(*most, c=rest[0])


def cubic(a, b, c):
    return a * b * b + c**3


QUICK = [grows, reads_globals]
OTHERS = [overwrites, holds_data, holds_tuples, in_a_loop, stacks, joins, joins_matrices, splits]
OTHERS += [aliases, holds_lists, stars, generates, mixes_with_arrays, generates_lists]


@pytest.mark.parametrize("function", QUICK)
def test_gradients(function):
    assert_gradient(function, X, Y)


@pytest.mark.slow
@pytest.mark.parametrize("function", QUICK + OTHERS)
def test_forward_over_reverse(function):
    direction = np.array([0.7, -0.4, 0.2])
    (value, slopes), (_, product) = pb.jvp(pb.value_and_grad(function), (X, Y), (direction, None))

    def plain(point):
        return function(point.copy(), Y.copy())

    assert_close(value, plain(X), 1e-12)
    # Without a tape, a loop reuses the memory of its temporaries.
    assert_close(CompiledFunction(function)._run((X, Y)), plain(X), 1e-12)
    assert_close(slopes, gradient(plain, X), 1e-9)
    assert_close(product, along(lambda point: gradient(plain, point), X, direction), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("function", [aliases, holds_data])
def test_several_directions_at_once(function):
    assert_hessian(function, X, Y)

    def outputs(x, y):
        return function(x, y) * x

    expected = gradient(lambda point: outputs(point.copy(), Y.copy()), X).T
    assert_close(pb.jacrev(outputs)(X, Y), expected, 1e-9)
    assert_close(pb.jacfwd(outputs)(X, Y), expected, 1e-9)


def test_a_change_to_a_global_list_is_noticed():
    weights = [1.0, 2.0]
    slope = pb.grad(lambda a: a * weights[-1])
    assert slope(1.0) == 2
    weights.append(5.0)
    assert slope(1.0) == 5


@pytest.mark.slow
def test_shapes_and_lengths_are_checked():
    with pytest.raises(ValueError, match="same shape"):
        pb.grad(lambda x: np.array([x[:i] for i in range(2)]).sum())(X)
    with pytest.raises(ValueError, match="no arrays"):
        pb.grad(lambda x: sum(x * z for z in x if z > 1).sum())(X)
    with pytest.raises(TypeError, match="must give 3 arguments"):
        pb.grad(lambda x: cubic(*x[1:]))(X)
