"""Inputs are never modified, and no access is out of bounds."""

import numpy as np
import pytest

import probad as pb
from tests.engine.language.differences import assert_gradient

X = np.array([0.31, -0.22, 0.57, 0.13, -0.46, 0.05])


def sorts(x, data):
    data.sort()
    return data[0, 0] * x[0]


def writes_flat(x, data):
    data.flat[-1] = x[0]
    return data[2, 2]


def writes_contiguous(x, data):
    np.ascontiguousarray(data)[0, 0] = x[0]
    return data[0, 0]


def writes_fortran(x, data):
    np.asfortranarray(data.T)[0, 1] = x[0]
    return data[1, 0]


def writes_out(x, data):
    np.add(data, x[0], data)
    return data[1, 1]


@pytest.mark.parametrize(
    "function", [sorts, writes_flat, writes_contiguous, writes_fortran, writes_out]
)
def test_write_to_an_input_goes_to_a_copy(function):
    assert_gradient(function, X, np.arange(9.0)[::-1].reshape(3, 3).copy())


def test_overlapping_source_is_read_before_it_is_overwritten():
    def shifted(x):
        table = x[:, None] * x
        table += table.T
        table -= table[0]
        table[1, 2:] = table[1, 1:-1]
        np.multiply(table[2, ::-1], 2.0, table[2])
        return np.sum(table * table * x)

    assert_gradient(shifted, X)


def test_transpose_of_a_row_is_reshaped_in_c_order():
    assert_gradient(lambda x: x.reshape(1, 6).T.reshape(2, 3)[1, 0], X)


def test_named_list_stays_a_list():
    def doubled(x):
        items = [z * z for z in x]
        longer = items + items
        return np.array(items)[0] * longer[1]

    assert_gradient(doubled, X)


def adds_in_place(x, n):
    total = np.zeros(n)
    total += x  # at fault
    return total.sum()


def writes_to_out(x, n):
    return np.exp(x, np.zeros(n)).sum()  # at fault


def masks_columns(x, n):
    return (x[:, None] * x)[:, np.arange(n) < 2].sum()  # at fault


def assigns_by_mask(x, n):
    copy = x.copy()
    copy[np.arange(n) < 2] = 0.0  # at fault
    return copy.sum()


def assigns_slice(x, n):
    copy = np.zeros(n)
    copy[:] = x  # at fault
    return copy.sum()


def multiplies(x, n):
    return x @ np.ones(n)  # at fault


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (adds_in_place, ValueError),
        (writes_to_out, ValueError),
        (masks_columns, IndexError),
        (assigns_by_mask, IndexError),
        (assigns_slice, ValueError),
        (multiplies, ValueError),
    ],
)
def test_wrong_length_raises_with_its_line(function, kind):
    compiled = pb.value_and_grad(function)
    assert compiled(X, 6)[0] == pytest.approx(function(X, 6))
    for length in (4, 9):
        with pytest.raises(kind) as caught:
            compiled(X, length)
        assert any("# at fault" in note for note in caught.value.__notes__)


def test_flat_index_counts_from_the_end_and_is_checked():
    entry = pb.value_and_grad(lambda x, index: x.reshape(2, 3).T.flat[index])
    assert entry(X, -2)[0] == X[2]
    for index in (6, -7):
        with pytest.raises(IndexError):
            entry(X, index)


def test_negative_code_is_not_counted_from_the_end():
    with pytest.raises(ValueError, match="negative"):
        pb.grad(lambda x, codes: np.bincount(codes, x)[0])(X, np.array([-1, 0, 1, 1, 0, 1]))


def test_nan_as_an_index_is_out_of_range():
    with pytest.raises(IndexError):
        pb.grad(lambda x: x[x.astype(np.int64)].sum())(np.full(2, np.nan))


def test_variable_that_no_branch_sets():
    def by_group(a, group):
        if group == 1:
            mean = a
        elif group == 2:
            mean = a * a
        for step in range(group):
            last = step
        return mean * (1 + last)

    slope = pb.grad(by_group)
    assert (slope(3.0, 1), slope(3.0, 2)) == (1, 12)
    with pytest.raises(UnboundLocalError, match="'mean'"):
        slope(3.0, 3)
