"""The smallest case of each kind of fault that the random programs in tests/hunt have found."""

import math

import numpy as np
import pytest

import probad as pb
from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from tests.engine.oracle import assert_exact
from tests.hunt.cases import Case
from tests.hunt.harnesses import ThirdOrder
from tests.hunt.isolation import IsolatedRunner

A, B = Variable(), Variable()
COUNTS = Column(np.array([2, 0, 3, 1]))


@pytest.fixture(autouse=True)
def _unchecked(monkeypatch):
    monkeypatch.setenv("PROBAD_SELF_CHECK", "0")


LIMITS = np.array([math.inf, 1.0])


def infinite_literal(k, a, b):
    limit, total = math.inf, a * b
    for _ in range(k):
        if limit < math.inf:
            total += limit * a
    return total


def infinite_entry(k, a, b):
    limit, total = LIMITS[0], a * b
    for _ in range(k):
        if limit < math.inf:
            total += limit * a
    return total


@pytest.mark.parametrize("row", [infinite_literal, infinite_entry])
def test_infinite_constant_in_a_branch_not_taken(row):
    assert_exact(row, [COUNTS, A, B], [0.3, -0.7])


def test_array_shifted_in_place():
    def shifted(k, q):
        u = q.copy()
        for _ in range(k):
            for i in range(u.size - 1, 0, -1):
                u[i] = u[i - 1]
            u[0] = math.sin(u[-1]) * u[1]
        return u[0] * u[1] + u[2] * u[3]

    assert_exact(shifted, [COUNTS, Variable((4,))], [0.3, -0.7, 1.1, 0.5])


def test_list_items_moved_in_both_directions():
    def queue(k, a, b):
        items = [a, b, a * b, math.sin(a)]
        for _ in range(k):
            items.insert(1, items[0] * items[2] + items[-1])
            items.append(items.pop(0) * b)
        return items[0] * items[1] + items[2] * items[3] ** 2

    assert_exact(queue, [COUNTS, A, B], [0.3, -0.7])


def stepped(old, rate):
    new = np.empty_like(old)
    for i in range(4):
        new[i] = math.sin(rate * old[i - 1])
    return new


def test_inner_loop_that_never_runs():
    def nested(k, steps, q):
        u = q.copy()
        for i in range(steps):
            u[i] = math.sin(u[i - 1]) * q[0]
            for _ in range(k):
                u = stepped(u, q[1])
        return u[0] * u[3]

    counts = Column(np.array([2, 0, -3, 1]))
    assert_exact(nested, [counts, Constant(4), Variable((4,))], [0.3, -0.7, 1.1, 0.5])


def test_hessian_of_a_masked_sum_in_a_loop():
    def masked(k, y, q):
        u, total = q.copy(), 0.0
        for i in range(k):
            total += u[y > q[i]].sum() * u[i]
            u[i] = math.sin(total)
        return total

    y = Constant(np.array([0.5, -0.1, 0.9, 0.0]))
    assert_exact(masked, [COUNTS, y, Variable((4,))], [0.3, -0.7, 1.1, 0.6])


def test_array_overwritten_through_a_merged_pointer():
    def overwriting(k, q):
        rate, u, limits, steps = q[1], q.copy(), np.zeros(4), 0
        limits[-1] = 1.0
        while steps < 4 and limits[k % 4] > rate:
            steps += 1
            u[-1] *= rate
            if (steps if k in (0, 3) else 3) == 1:
                break
        return u[1] * u[3]

    assert_exact(overwriting, [COUNTS, Variable((4,))], [0.3, -0.7, 1.1, 0.5])


def skips_a_step(k, a, b):
    step = 0
    while True:
        step += 1
        if step % 5 == 3:
            continue
        a *= b
        if step > 5:
            break
    return a


def leaves_two_loops_at_once(k, a, b):
    step, last = 0, a
    while True:
        step += 1
        if step > 3 + k:
            break
        if (step + 1) % 5 == 3:
            continue
        inner = 0
        while inner < 4 and b > 0.0:
            inner += 1
            if k == 3:
                break
            last = b
        if step > 5:
            break
    return a * a * last


def returns_from_the_third_loop(k, a, b):
    total = a
    for i in range(k + 2):
        for j in range(i + 2):
            for m in range(j + k + 1):
                total = math.sin(total) + b * b
                if i + j + m > 3:
                    return total * a**j * b**m
    return total


@pytest.mark.parametrize(
    "row", [skips_a_step, leaves_two_loops_at_once, returns_from_the_third_loop]
)
def test_loop_that_is_left_from_an_inner_one(row):
    assert_exact(row, [COUNTS, A, B], [0.3, -0.7])


def settled(k, a, b):
    steps = 0
    while steps < k % 3 and b <= a:
        steps += 1
        while b * b > 0.1:
            b = 0.6 * math.sin(b)
    return a * b


def test_gradient_of_a_gradient_through_nested_while_loops():
    slope, curvature = pb.grad(settled, 2), pb.hessian(settled, (1, 2))

    def of_vector(k, y, q):
        return slope(k, q[0], q[1]) * y[0]

    def of_scalars(k, a, b):
        return slope(k, a, b)

    point, y = np.array([1.0, 0.9]), np.ones(1)
    expected = {k: curvature(int(k), *point)[1] for k in COUNTS.values}
    np.testing.assert_allclose(pb.jacrev(of_vector, 2)(2, y, point), expected[2], rtol=1e-13)
    pulled_back = pb.vjp(lambda q: slope(2, q[0], q[1]), point)[1](3.0)[0]
    np.testing.assert_allclose(pulled_back / 3, expected[2], rtol=1e-13)
    total = np.sum(list(expected.values()), axis=0)
    by_vector = CpuRowSum(of_vector, [COUNTS, Constant(y), Variable((2,))]).hessian(point)
    by_scalars = CpuRowSum(of_scalars, [COUNTS, A, B]).hessian(point)
    for rows in (by_vector, by_scalars):
        assert rows[0] == pytest.approx(sum(slope(int(k), *point) for k in expected), rel=1e-13)
        np.testing.assert_allclose(rows[1], total, rtol=1e-13)
    third = sum(np.array(pb.jacfwd(curvature, (1, 2))(int(k), *point))[1] for k in expected)
    np.testing.assert_allclose([by_vector[2], by_scalars[2]], [third, third], rtol=1e-12)


def masked_inside_a_while_loop(k, a, b):
    steps, s, u = 0, a, np.array([a, b, a * b])
    while steps < 4 and s < 1.08:
        steps += 1
        for i in range(3):
            u[i] = math.sin(s)
            for _ in range(1 + (i + k) % 3):
                s = math.atan(u[LIMITS[1] * np.arange(3) > a].sum())
    return s * u[0]


def test_tape_of_computed_integers():
    assert_exact(masked_inside_a_while_loop, [COUNTS, A, B], [0.3, -0.7])


def guarded_lookup(k, codes, a, b):
    t = a
    for _ in range(2):
        if k < len(codes):
            t = b * math.sin(t) if codes[k] == 2 else t * t
        t = math.cos(t) * a
    return t


def test_a_condition_that_never_ran_is_not_recomputed_in_reverse():
    arguments = [Column(np.array([1, 2**57, 3])), Constant(np.array([2, 2, 2, 0])), A, B]
    assert_exact(guarded_lookup, arguments, [0.3, 0.7])


def overwritten_through_an_alias(a, b, c, k, y, codes):
    u = np.array([a, b * c, 1.0, c])
    v = u
    for i in range(4):
        v[i] = math.sin(y[i - 1])
        for _ in codes:
            if codes[k % 4] < 3:
                break
            v = np.zeros(4)
        if c > 1.4 and y[1] > b:
            raise ValueError("too large")
    total = 0.0
    for entry in u:
        total += entry * b
    return total


def test_an_adjoint_that_is_cleared_through_the_tape():
    """The result is (sin 3 + b·c + 1 + c)·b, in which `a` has no part."""
    primals = -0.5, -0.9, -0.4, 2, np.arange(4.0), np.full(4, 3)
    gradient = pb.grad(overwritten_through_an_alias, (0, 1, 2))
    _, row = pb.jvp(gradient, primals, (0.0, 1.0, 0.0, None, None, None))
    assert row == pytest.approx((0, 2 * -0.4, 2 * -0.9 + 1))


def running_choice(codes, a, b):
    total, chosen = b, a * b
    for _ in codes:
        for _ in codes:
            if chosen <= 1.2:
                chosen = b
                break
        total += chosen
    return total * chosen


def test_a_running_choice_that_is_used_inside_its_loop():
    assert_exact(running_choice, [Constant(np.arange(4)), A, B], [-0.3, -1.4])


def popped_twice(q, k):
    items = [q[1], 0.75]
    items.append(q[2])
    if q[1] < 0:
        items[k % len(items)] = q[0]
        items.pop()
    last = items.pop() if len(items) > 1 else 0.0
    return last, items[k % len(items)]


def test_several_reverse_directions_through_a_list_that_shrinks():
    jacobian = pb.jacrev(popped_twice)(np.array([1.0, -1.0, 2.0]), 1)
    np.testing.assert_array_equal(jacobian, [[1, 0, 0], [0, 1, 0]])


TABLE = np.linspace(0, 1, 200_000)
GRID = np.asfortranarray(np.arange(2000.0).reshape(50, 40))


def test_large_global_arrays():
    def looked_up(k, a, b):
        return math.sin(TABLE[50_000 * k + 7] * a) * b + GRID[3, k] * a * a

    assert_exact(looked_up, [COUNTS, A, B], [0.3, -0.7])


def falling_limit(a):
    i, power, extra = 0, a, 1
    while True:
        i += 1
        if i > 2 + extra % 3:
            return power
        power *= a
        if power > 1e300:
            raise OverflowError("the loop ran on")
        extra = int(power < 0 or i < 3)


@pytest.mark.parametrize("transform", [pb.grad, pb.jacfwd])
def test_a_counter_that_never_equals_its_limit(transform):
    assert transform(falling_limit)(2.0) == 4 * 2.0**3


def test_constants_that_are_copied_to_the_tape():
    def shifted_later(q, k, codes):
        unused = q[0] * q[1] + q[2] * q[3]  # noqa: F841 - its checks fix the loop's length
        total, u, zeros = 0.0, q.copy(), np.zeros(4)
        for entry, zero in zip(u[1:], zeros):  # noqa: B905
            total += entry * zero
        if codes[k * 2] >= 3:
            zeros[1:] = zeros[:-1]
        return total

    assert not pb.hessian(shifted_later)(np.arange(4.0), 1, np.array([3, 1, 2, 1])).any()


def test_a_switch_that_only_a_second_optimisation_would_make():
    def power(b, c, k):
        t, i = b ** (k % 3), 0
        while True:
            i += 1
            if i > k % 3:
                break
            if i % 4 < 3:
                continue
            if c > 1.4:
                raise ValueError
        return b * t

    assert [pb.grad(power)(3.0, 0.0, k) for k in range(3)] == [1, 6, 27]


def test_a_guarded_read_in_a_loop_that_a_second_optimisation_would_copy():
    def ending(total, s, t, u, v):
        return total + s * t + u[0] * v[1] + u[2] * v[3] + u[1] * u[3] - v[0] * v[2]

    def program(q, x, k, v, codes):
        b, u, counts = q[1], q.copy(), codes.copy()
        s, t, total, m = b * x, q[2] * q[3], 0.0, 1
        if codes[1] == 2:
            if codes[-1] == 2:
                return ending(total, s, t, u, v)
            return ending(total, s, t * math.cos((s * t) ** 2), u, v)
        i = 0
        while i < 4 and t == b:
            i += 1
            counts[(i + 1) % 4] += 1
            t += x * counts[-1]
            if s > 0.0:
                break
        if x > 0.0:
            return ending(total, s, t, u, v)
        for _ in codes:
            v *= x
        i, m = 0, 4
        while i < m:
            i += 1
            total += 0.11 * x + s
            if (codes[k // 2 * 2**56] if k < 2 else 1) == 1:
                m = codes[m // 2 * 2**56] if m < 2 else 0
        return ending(total, s, t, u, v)

    args = np.array([2.0, 1, 3, 5]), -1.0, 2, np.ones(4), np.array([3, 3, 2, 3])
    np.testing.assert_allclose(pb.grad(program)(*args), [1, -11, -4, -2], rtol=1e-14)


def test_a_loop_that_jump_threading_would_give_a_second_entry():
    def program(q, k, y, codes):
        s, total, v, grid = q[1], 0.0, y.copy(), np.zeros((2, 4))
        for i in range(4):
            v[i] = math.sin(v[i - 1]) * q[1]
            if y[i % 4] > q[0]:
                if codes[-1] == 0:
                    break
                grid[k % 2] = v
            total += s
            v = np.zeros(4)
            if v[(i + 1) % 4] > q[0]:
                s = y[codes[-1]]
                break
        return total + s * q[0] + grid[1, 0] + v[1]

    args = np.array([0.5, 3.0]), 1, np.array([1.0, 0, 0, 0.25]), np.ones(4, np.int64)
    np.testing.assert_allclose(pb.grad(program)(*args), [3, 4.5 + math.sin(0.25)], rtol=1e-14)


def tail_overwritten(b, y, rebinds):
    u = v = np.array([b, b * b, b])
    for i in range(3):
        v[i] = math.sin(v[i - 1]) * b
        if rebinds[0]:
            for _ in rebinds:
                v = np.cumsum(y)
        if y[0] > b:
            continue
        v[1:] = 2.0
    return u[0] * v[1] + u[1] * v[2]  # 2 b sin(b) + 4


def _along_b(function):
    return lambda *args: pb.jvp(function, args, (1.0, None, None))[1]


@pytest.mark.parametrize(
    ("order", "derivative"),
    [
        (2, pb.grad(pb.grad(tail_overwritten))),
        (2, pb.hessian(tail_overwritten)),
        (3, _along_b(pb.grad(pb.grad(tail_overwritten)))),
        (3, _along_b(pb.hessian(tail_overwritten))),
        (3, pb.hessian(pb.grad(tail_overwritten))),
        (4, pb.hessian(pb.hessian(tail_overwritten))),
    ],
)
def test_higher_derivatives_of_a_constant_written_over_a_rebound_array(order, derivative):
    b, phase = 0.8, order * math.pi / 2
    expected = 2 * (b * math.sin(b + phase) - order * math.cos(b + phase))
    assert derivative(b, np.zeros(3), np.zeros(2, np.int64)) == pytest.approx(expected, rel=1e-13)


def test_third_derivative_with_only_constants_on_a_tape_that_grows():
    def idling(b, c, k):
        s, outer = b * c, 0
        while True:
            outer += 1
            if outer > 3 + k % 3:
                break
            inner = 0
            while inner < 4 and (outer + 2) % 5 == 0:
                inner += 1
                if k < 2 or (-0.34 < b < s or k < 2):
                    continue
                if inner == 2:
                    continue
            if b > c:
                break
            if outer > 5:
                break
        return s * b**3

    assert _along_b(pb.grad(pb.grad(idling)))(0.5, 2.0, 2) == pytest.approx(24, rel=1e-14)


_STEPPED_TWICE = """
def stepped(old, rate):
    new = np.empty(4)
    for i in range(4):
        new[i] = old[i] + 0.3 * math.sin(rate * old[i - 1])
    return new

def program(q, x, k, y, codes):
    a, b, c = (q[0], q[1], q[2] * q[3])
    s, t, total = (c * a, b, 0.0)
    u = q.copy()
    v = y
    for i1 in range(k):
        u = stepped(u, s)
        if codes[-1] == 2:
            break
    for i3 in range(k):
        v = stepped(v, b)
        if u[(i3 + 2) % 4] > b:
            continue
        total += s
    return total + s * t + u[0] * v[1] + u[2] * v[3] + u[1] * u[3] - v[0] * v[2]
"""


@pytest.mark.slow  # no smaller program that was tried shows the fault
def test_third_derivative_of_a_rebound_copy_whose_address_comes_from_the_tape():
    with IsolatedRunner() as run_case:
        assert run_case(Case(63000978, ThirdOrder, True, _STEPPED_TWICE)).outcome == "agreed"
