"""Linear algebra on small arrays of dual numbers, by cofactors and with no pivoting."""

import numpy as np

from tests.hunt.duals import Dual


def _cofactor(matrix, row, column):
    return (-1) ** (row + column) * det(np.delete(np.delete(matrix, row, 0), column, 1))


def det(matrix):
    if not len(matrix):
        return 1.0
    return sum(entry * _cofactor(matrix, 0, column) for column, entry in enumerate(matrix[0]))


def slogdet(matrix):
    return None, abs(det(matrix)).log()


def inv(matrix):
    indices = range(len(matrix))
    return np.array([[_cofactor(matrix, j, i) for j in indices] for i in indices]) / det(matrix)


def solve(matrix, right):
    return inv(matrix) @ right


def cholesky(matrix):
    factor = np.full(matrix.shape, Dual(0.0))
    for i, j in zip(*np.tril_indices(len(matrix)), strict=True):
        rest = matrix[i, j] - sum(factor[i, :j] * factor[j, :j])
        factor[i, j] = rest.sqrt() if i == j else rest / factor[j, j]
    return factor


def norm(array):
    return (array * array).sum().sqrt()
