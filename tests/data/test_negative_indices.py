"""A negative number in the data is no index, though one in the code is."""

import numba
import numpy as np
import pytest

import probad as pb
from probad.engine.codegen.callee import Callee

A = np.array([1.0, 10.0, 100.0])
CODES = np.array([0, 1, -1, 2])


@numba.njit
def look_up(table, position):
    return table[position]


def by_keyword(table, *, at):
    return look_up(table, at)


def as_code(x):
    return int(x)


def in_loops(g, a):
    total = 0.0
    for t, (code, weight) in enumerate(zip(g, np.ones(len(g)))):  # noqa: B905 - Numba has no strict
        total += weight * a[code] + 0 * a[t % 3 - 1]
    return total


def written(g, a):
    totals = np.zeros(3)
    for t in range(len(g)):
        totals[g[t]] += 1
    return totals @ a


def value(declare, function, codes):
    return declare(a=pb.real(shape=3))(function).bind({"g": codes})(A)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda g, a: a[g], "i1"),
        (lambda g, a: np.outer(a, A)[int(g), 0], "f8"),
        (lambda g, a: a[as_code(g)], "f8"),
        (lambda g, a: by_keyword(a, at=g), "i8"),
        (lambda g, a: np.repeat(a, 2)[2 * g + 1], "i8"),
    ],
)
def test_a_row_with_a_negative_code_is_named(function, dtype):
    assert value(pb.likelihood, function, abs(CODES).astype(dtype)) == 121
    with pytest.raises(pb.DataError, match=r"(?s)negative number in the data.*row 2"):
        value(pb.likelihood, function, CODES.astype(dtype))


@pytest.mark.parametrize(
    "function", [lambda g, a: a[g].sum(), lambda g, a: np.take(a, g).sum(), in_loops, written]
)
def test_a_whole_model_with_a_negative_code_is_refused(function):
    assert value(pb.model, function, abs(CODES)) == 121
    with pytest.raises(pb.DataError, match="negative number in the data's 'g'"):
        value(pb.model, function, CODES)


def label(g, t, first=0):
    return g[t] - first


def label_and_last(g, t):
    return g[t], -1


def label_or(g, t, default):
    if g[t] < 0:
        return default
    return g[t]


def through_an_array(g, a):
    codes = np.full(len(g), -1)
    for t in range(len(g)):
        codes[t:][0] = 2 * g[t]
    return np.repeat(a, 2)[codes].sum()


def through_a_list(g, a):
    codes, total = [g[t] for t in range(len(g))], 0.0
    for _, code in enumerate(codes):
        total += look_up(a, code)
    return total


def through_a_helper(g, a):
    total = 0.0
    for t in range(len(g)):
        code = -1
        if t < len(g):
            code = label(g, t)
        total += a[code]
    return total


def through_a_pair(g, a):
    total = 0.0
    for t in range(len(g)):
        code, _ = label_and_last(g, t)
        total += look_up(a, code)
    return total


@pytest.mark.parametrize(
    "function", [through_an_array, through_a_list, through_a_helper, through_a_pair]
)
def test_a_code_is_followed_through_containers_and_helpers(function):
    model = pb.model(a=pb.real(shape=3))(function)
    _, gradient = model.bind({"g": abs(CODES)}).value_and_grad(A)
    np.testing.assert_array_equal(gradient, [1, 2, 1])
    with pytest.raises(pb.DataError, match="negative number in the data"):
        model.bind({"g": CODES}).value_and_grad(A)


def stored_deliberately(g, a):
    known, every, total = np.full(len(g), -1), np.zeros(len(g), np.int64), 0.0
    for t in range(len(g)):
        every[t] = code = g[t]
        if code >= 0:
            known[t] = code
        else:
            code = -1
        _, last = label_and_last(g, t)
        total += a[known[t]] + look_up(a, known[t]) + a[code] + a[last] + a[label_or(g, t, -2)]
    for t in range(len(g)):
        if every[t] >= 0:
            total += a[every[t] - 1]
    return total + np.where(every >= 0, a[every], 0.0).sum()


def test_stored_or_returned_indices_that_the_code_makes_negative_keep_their_meaning():
    assert value(pb.model, stored_deliberately, CODES) == stored_deliberately(CODES, A)


def test_codes_that_a_model_closes_over_are_data_but_positions_are_not():
    codes, ends = np.array([0, 0, -1]), np.array([0, -1])
    declare = pb.model(a=pb.real(shape=3))
    assert declare(lambda a: a[ends].sum()).bind()(A) == 101
    with pytest.raises(pb.DataError, match="'codes'"):
        declare(lambda a: a[codes].sum()).bind()(A)


def deliberate(g, a, last=-1):
    total = a[-1] + a[last] + look_up(a, -2) + a[g % 3] + a[(g + 1) // 2] + a[-abs(g)]
    chosen = -1 if g < 0 else g
    if g >= 0:
        total += a[g] + a[g - 1]
    return total + a[chosen] + (g != -1) * a[g]


def masked(g, a):
    return np.where(g >= 0, 2 * a[g], 0.0).sum() + a[g][~(g < 0)].sum() + a[len(g) - 5]


def test_indices_that_the_code_makes_negative_or_guards_keep_their_meaning():
    assert value(pb.likelihood, deliberate, CODES) == sum(deliberate(g, A) for g in CODES)
    assert value(pb.model, masked, CODES) == masked(CODES, A)


def test_the_check_leaves_derivatives_alone():
    model = pb.model(a=pb.real(shape=3))(lambda g, a: (a[g] ** 2).sum() + a[g[0] + 1] ** 2)
    np.testing.assert_array_equal(model.bind({"g": abs(CODES)}).hessian(A), np.diag([2, 6, 2]))


def test_the_check_does_not_make_each_row_copy_its_arrays(monkeypatch):
    attempts, resolve = [], Callee._resolve
    monkeypatch.setattr(Callee, "_resolve", lambda *args: attempts.append(1) or resolve(*args))
    new = np.random.default_rng().random()  # so that it is not in the cache
    row = pb.likelihood(a=pb.real(shape=3))(lambda unseen_name, a: a[unseen_name] + 0 * new)
    assert row.bind([1])(A) == 10 and len(attempts) == 1
