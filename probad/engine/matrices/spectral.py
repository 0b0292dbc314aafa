"""The operations for the symmetric eigendecomposition and the singular value decomposition."""

import math
import sys

from probad.engine.matrices import dense, jets
from probad.engine.matrices.dense import L, N, entry
from probad.engine.matrices.jets import Call, MatrixJet, component, transposed
from probad.engine.rules.arena import calloc
from probad.engine.rules.operations import MatrixOperation
from probad.engine.rules.routines import Fortran, Routine
from probad.engine.runtime.pointers import doubles_at, int32s_at
from probad.engine.toolchain.operations import ADJOINT, PLAIN

dsyevd, dgesdd = (Fortran("lapack", name, __name__) for name in ("dsyevd", "dgesdd"))
S, V = b"SV"

VALUES_ONLY = 1  # the option for which the caller ignores the eigenvectors
_ROUNDING = 8 * sys.float_info.epsilon
_LEAST_GAP = 1e-9  # relative; a derivative loses as many digits as this has zeros


def eigenvectors(call: Call) -> None:
    """Give the eigenvalues and eigenvectors of a lower triangle, by perturbation theory."""
    values, vectors, given = jets.output(call, 0), jets.output(call, 1), jets.argument(call, 2)
    n, a = given.rows, jets.copy(call, given, 1.0, 1.0, 0.0)
    jets.add(call, a, transposed(given), 0.0, 0.0, 1.0)
    work = dense.transposed(dense.zeros(n, n))
    dense.add(work, component(a, 0), 1.0, 1.0, 0.0)
    is_plain = call.mode == PLAIN and jets.is_constant(call, given)
    job = N if is_plain and jets.option(call) == VALUES_ONLY else V
    floats, integers = 1 + 70 * n + 2 * n * n, 3 + 5 * n
    has_failed = not _is_finite(work) or dsyevd(
        job, L, n, doubles_at(work.address), n, doubles_at(component(values, 0).address),
        doubles_at(calloc(floats, 8)), floats, int32s_at(calloc(integers, 4)), integers,
    ) != 0  # fmt: skip
    dense.add(component(vectors, 0), work, 1.0, 1.0, 1.0)
    if has_failed:
        jets.fill(call, values, math.nan)
        jets.fill(call, vectors, math.nan)
    elif not jets.is_constant(call, given):
        _perturb(call, values, vectors, a)
    jets.keep_argument(call, 0, values)
    jets.keep_argument(call, 1, vectors)


@Routine
def _is_finite(a: dense.Matrix) -> bool:
    """Test a matrix whose entries are adjacent, since LAPACK may never return for a NaN."""
    is_finite = True
    for k in range(a.rows * a.columns):
        is_finite &= abs(doubles_at(a.address)[k]) < math.inf
    return is_finite


def _perturb(call: Call, values: MatrixJet, vectors: MatrixJet, a: MatrixJet) -> None:
    """Solve a V = V Λ and diag(VᵀV) = 1 for each component in turn, as Vₖ = V₀ W."""
    n, basis = a.rows, component(vectors, 0)
    rest, w = dense.zeros(n, n), dense.zeros(n, n)
    lengths = doubles_at(calloc(n, 8))
    for index in range(1, call.product_count):
        i, j, k = jets.product(call, index)
        left, right, shift = component(vectors, i), component(vectors, j), component(values, j)
        if i:
            dense.multiply(rest, 1.0, component(a, i), right)
            for row in range(n if j else 0):
                for column in range(n):
                    own = entry(left, row, column)[0]
                    entry(rest, row, column)[0] -= own * entry(shift, column, 0)[0]
                    lengths[column] += own * entry(right, row, column)[0]
            continue
        dense.fill(w, 0.0)
        dense.multiply(w, 1.0, dense.transposed(basis), rest)
        for column in range(n):
            entry(component(values, k), column, 0)[0] = entry(w, column, column)[0]
            entry(w, column, column)[0], lengths[column] = -0.5 * lengths[column], 0.0
        _divide_by_gaps(call, w, component(values, 0))
        dense.multiply(component(vectors, k), 1.0, basis, w)
        dense.fill(rest, 0.0)


@Routine
def _divide_by_gaps(call: Call, w: dense.Matrix, values: dense.Matrix) -> None:
    """Divide each entry off the diagonal by λⱼ − λᵢ, which at a tie gives NaN unless it is 0.

    At an exact tie even a cotangent of 0 gives NaN, since it may be that of log(λ) at 1.
    """
    n, lambdas = w.rows, doubles_at(values.address)
    noise = n * _ROUNDING * max(abs(lambdas[0]), abs(lambdas[n - 1]))
    is_strict = call.mode == ADJOINT and jets.option(call) != VALUES_ONLY
    for i in range(n):
        for j in range(n):
            gap, own = lambdas[j] - lambdas[i], entry(w, i, j)
            if abs(gap) > max(noise, _LEAST_GAP * abs(lambdas[i])):
                own[0] /= gap
            elif i != j and (own[0] != 0 or (is_strict and gap == 0)):
                own[0] = math.nan


def eigenvectors_adjoint(call: Call) -> None:
    values, vectors, target = jets.kept(call, 0), jets.kept(call, 1), jets.argument(call, 2)
    if jets.is_constant(call, target):
        return
    n, weights = vectors.rows, jets.output(call, 0)
    e, half, whole = jets.zeros(call, n, n), jets.zeros(call, n, n), jets.zeros(call, n, n)
    jets.multiply(call, e, 1.0, transposed(vectors), jets.argument(call, 1))
    for index in range(call.product_count):
        i, j, k = jets.product(call, index)
        shifts, own, known = (
            doubles_at(component(values, i).address),
            component(e, k),
            component(e, j),
        )
        for row in range(n if i and not dense.is_zero(known) else 0):
            for column in range(n):
                entry(own, row, column)[0] -= (shifts[column] - shifts[row]) * entry(
                    known, row, column
                )[0]
        if i == 0:
            _divide_by_gaps(call, own, component(values, 0))
            for row in range(n):
                entry(own, row, row)[0] = entry(component(weights, k), row, 0)[0]
    jets.multiply(call, half, 1.0, vectors, e)
    jets.multiply_on_right(call, whole, 1.0, half, transposed(vectors))
    jets.add(call, target, whole, 1.0, 1.0, 0.0)
    jets.add(call, target, transposed(whole), 1.0, 0.0, 0.0)


def singular_vectors(call: Call) -> None:
    """Give the thin s, Uᵀ and V. The vectors are constants, and s has NaN for its derivatives."""
    s, left, right = jets.output(call, 0), jets.output(call, 1), jets.output(call, 2)
    a = jets.argument(call, 3)
    m, n, rank = a.rows, a.columns, s.rows
    work = dense.transposed(dense.zeros(n, m))
    dense.add(work, component(a, 0), 1.0, 1.0, 1.0)
    floats = 4 * rank * rank + 70 * (m + n)
    if not _is_finite(work) or dgesdd(
        S, m, n, doubles_at(work.address), m, doubles_at(component(s, 0).address),
        doubles_at(component(left, 0).address), m, doubles_at(component(right, 0).address), rank,
        doubles_at(calloc(floats, 8)), floats, int32s_at(calloc(8 * rank, 4)),
    ):  # fmt: skip
        jets.fill(call, s, math.nan)
    for k in range(1, call.components):
        dense.fill(component(s, k), 0.0 if dense.is_zero(component(a, k)) else math.nan)


def singular_vectors_adjoint(call: Call) -> None:
    s, target = jets.argument(call, 0), jets.argument(call, 3)
    for k in range(call.components):
        if not dense.is_zero(component(s, k)):
            undefined = jets.zeros(call, target.rows, target.columns)
            jets.fill(call, undefined, math.nan)
            jets.add(call, target, undefined, 1.0, 1.0, 1.0)


EIGENVECTORS = MatrixOperation(eigenvectors, eigenvectors_adjoint)
SINGULAR_VECTORS = MatrixOperation(singular_vectors, singular_vectors_adjoint)
