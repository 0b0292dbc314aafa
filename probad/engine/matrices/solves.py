"""The operations that solve a triangular or a general system, and that take a log-determinant."""

import math

from probad.engine.matrices import dense, jets
from probad.engine.matrices.dense import ABSENT, UNIT, WHOLE, Factors, entry
from probad.engine.matrices.jets import Call, MatrixJet, component, transposed
from probad.engine.rules.arena import calloc
from probad.engine.rules.operations import MatrixOperation
from probad.engine.rules.routines import Fortran
from probad.engine.runtime.pointers import doubles_at, int32s_at, words_at

dgetrf = Fortran("lapack", "dgetrf", __name__)

# The bits of a triangular solve's option.
IS_LOWER, HAS_UNIT_DIAGONAL = 1, 2


def _weights(call: Call) -> tuple[float, float, float]:
    """Return 1 for each part of a triangular matrix that is read, and 0 for the others."""
    below = 1.0 if jets.option(call) & IS_LOWER else 0.0
    return below, 0.0 if jets.option(call) & HAS_UNIT_DIAGONAL else 1.0, 1.0 - below


def _triangle(call: Call, t: MatrixJet) -> Factors:
    below, diagonal, above = _weights(call)
    kind = WHOLE if diagonal else UNIT
    return Factors(component(t, 0), kind if below else ABSENT, kind if above else ABSENT, 0, 0)


def triangular_solve(call: Call) -> None:
    x, t = jets.output(call, 0), jets.argument(call, 1)
    if jets.is_constant(call, t):
        jets.keep_argument(call, 0, t)
    else:  # a tangent is multiplied whole
        t = jets.copy(call, t, *_weights(call))
        jets.keep(call, 0, t)
    jets.add(call, x, jets.argument(call, 2), 1.0, 1.0, 1.0)
    jets.divide(call, t, _triangle(call, t), x)
    jets.keep_argument(call, 1, x)


def triangular_solve_adjoint(call: Call) -> None:
    g, t, x, target = (
        jets.output(call, 0),
        jets.kept(call, 0),
        jets.kept(call, 1),
        jets.argument(call, 1),
    )
    jets.divide(call, transposed(t), dense.transposed_factors(_triangle(call, t)), g)
    jets.add(call, jets.argument(call, 2), g, 1.0, 1.0, 1.0)
    if not jets.is_constant(call, target):
        whole = jets.zeros(call, t.rows, t.rows)
        jets.multiply_on_right(call, whole, -1.0, g, transposed(x))
        jets.add(call, target, whole, *_weights(call))


def _lu_factors(lu: MatrixJet) -> Factors:
    """Return the factors in a matrix that is followed in memory by its pivots."""
    matrix = component(lu, 0)
    return Factors(matrix, UNIT, WHOLE, matrix.address + 8 * lu.rows**2, 0)


def _factorise(call: Call, a: MatrixJet) -> tuple[Factors, bool]:
    """Return the LU factors of a's value, and whether it is singular. It puts both on the tape."""
    n = a.rows
    lu = MatrixJet(calloc(1, 8), 0, n, n, 1, n)
    words_at(lu.table)[0] = calloc(n * (n + 1), 8)
    factors = _lu_factors(lu)
    dense.add(factors.matrix, component(a, 0), 1.0, 1.0, 1.0)
    info = dgetrf(n, n, doubles_at(factors.matrix.address), n, int32s_at(factors.row_swaps))
    jets.keep_argument(call, 0, a)
    jets.keep(call, 2, lu)
    return factors, info != 0


def _divide_by_transpose(call: Call, g: MatrixJet) -> None:
    factors = dense.transposed_factors(_lu_factors(jets.kept(call, 2)))
    jets.divide(call, transposed(jets.kept(call, 0)), factors, g)


def general_solve(call: Call) -> None:
    x, a = jets.output(call, 0), jets.argument(call, 1)
    factors, is_singular = _factorise(call, a)
    jets.add(call, x, jets.argument(call, 2), 1.0, 1.0, 1.0)
    jets.divide(call, a, factors, x)
    if is_singular:
        jets.fill(call, x, math.nan)
    jets.keep_argument(call, 1, x)


def general_solve_adjoint(call: Call) -> None:
    g = jets.output(call, 0)
    _divide_by_transpose(call, g)
    jets.add(call, jets.argument(call, 2), g, 1.0, 1.0, 1.0)
    jets.multiply_on_right(call, jets.argument(call, 1), -1.0, g, transposed(jets.kept(call, 1)))


def log_determinant(call: Call) -> None:
    """Give the sign and the logarithm. Any derivation D of jets has D log det a = tr(a⁻¹ Da)."""
    result, a = jets.output(call, 0), jets.argument(call, 1)
    factors, _ = _factorise(call, a)
    sign, logarithm = 1.0, 0.0
    for i in range(a.rows):
        pivot = entry(factors.matrix, i, i)[0]
        sign *= (pivot > 0) - (pivot < 0) if pivot == pivot else pivot
        sign *= 1.0 if int32s_at(factors.row_swaps)[i] == i + 1 else -1.0
        logarithm += math.log(abs(pivot))
    entry(component(result, 0), 0, 0)[0], entry(component(result, 0), 1, 0)[0] = sign, logarithm
    if jets.is_constant(call, a):
        return
    # This D multiplies each component by its order, and one of order d is a sum of 2^d products.
    orders, ratio = doubles_at(calloc(call.components, 8)), jets.zeros(call, a.rows, a.rows)
    for index in range(call.product_count):
        orders[jets.product(call, index)[2]] += 1.0
    for k in range(1, call.components):
        orders[k] = order = round(math.log(orders[k]) / math.log(2.0))
        dense.add(component(ratio, k), component(a, k), order, order, order)
    jets.divide(call, a, factors, ratio)
    for k in range(1, call.components):
        for i in range(a.rows):
            entry(component(result, k), 1, 0)[0] += entry(component(ratio, k), i, i)[0] / orders[k]


def log_determinant_adjoint(call: Call) -> None:
    result, target = jets.output(call, 0), jets.argument(call, 1)
    if not jets.is_constant(call, target):
        g = jets.zeros(call, target.rows, target.rows)
        for k in range(call.components):
            for i in range(target.rows):
                entry(component(g, k), i, i)[0] = entry(component(result, k), 1, 0)[0]
        _divide_by_transpose(call, g)
        jets.add(call, target, g, 1.0, 1.0, 1.0)


TRIANGULAR_SOLVE = MatrixOperation(triangular_solve, triangular_solve_adjoint)
GENERAL_SOLVE = MatrixOperation(general_solve, general_solve_adjoint)
LOG_DETERMINANT = MatrixOperation(log_determinant, log_determinant_adjoint)
