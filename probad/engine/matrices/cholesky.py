"""The Cholesky factor of a lower triangle, with derivatives by blocks of columns (Murray, 2016).

Φ takes the lower triangle of a matrix, and halves its diagonal.
"""

import math

from probad.engine.matrices import dense, jets
from probad.engine.matrices.dense import ABSENT, WHOLE, Factors, Matrix, U, entry
from probad.engine.matrices.jets import Call, MatrixJet, block, component, transposed
from probad.engine.rules.operations import MatrixOperation
from probad.engine.rules.routines import Fortran, Routine
from probad.engine.runtime.pointers import doubles_at

dpotrf = Fortran("lapack", "dpotrf", __name__)


def _width(n: int) -> int:
    """Return the width of a block. A diagonal one takes several times the work of the others."""
    return 16 if n < 160 else 32 if n < 640 else 64


def _lower(d: MatrixJet) -> Factors:
    return Factors(component(d, 0), WHOLE, ABSENT, 0, 0)


def cholesky(call: Call) -> None:
    x, a = jets.output(call, 0), jets.argument(call, 1)
    jets.add(call, x, a, 1.0, 1.0, 0.0)
    n = x.rows
    width = n if jets.is_constant(call, a) else _width(n)
    for j in range(0, n, width):
        k = min(j + width, n)
        d = block(x, j, k, j, k)
        earlier = transposed(block(x, j, k, 0, j))
        if j:
            update = jets.zeros(call, k - j, k - j)
            jets.multiply(call, update, -1.0, transposed(earlier), earlier)
            jets.add(call, d, update, 1.0, 1.0, 0.0)
            jets.multiply(call, block(x, k, n, j, k), -1.0, block(x, k, n, 0, j), earlier)
        if not _factorise_block(call, d):
            jets.fill(call, x, math.nan)
            break
        jets.divide(call, d, _lower(d), transposed(block(x, k, n, j, k)))
    jets.keep_argument(call, 0, x)


@Routine
def _factorise_block(call: Call, d: MatrixJet) -> bool:
    """Factorise in place, and return whether the value is positive definite."""
    value, n = component(d, 0), d.rows
    is_definite = dpotrf(U, n, doubles_at(value.address), value.down) == 0
    for i in range(n):
        is_definite &= entry(value, i, i)[0] > 0  # LAPACK may let a NaN through
    first = 1
    for index in range(1, call.product_count if is_definite else 0):
        i, _, k = jets.product(call, index)
        if i == 0:  # the last term for k
            _solve_for_tangent(call, d, k, first, index)
            first = index + 1
    return is_definite


def _solve_for_tangent(call: Call, d: MatrixJet, k: int, first: int, last: int) -> None:
    """Solve L₀ Lₖᵀ + Lₖ L₀ᵀ = Aₖ − Σ Lᵢ Lⱼᵀ, as Lₖ = L₀ Φ(L₀⁻¹ (right side) L₀⁻ᵀ)."""
    own = component(d, k)
    if last - first == 1 and dense.is_zero(own):
        return
    rest, half = _symmetric(own), dense.zeros(d.rows, d.rows)
    for index in range(first, last):
        i, j, _ = jets.product(call, index)
        if j:
            dense.multiply(rest, -1.0, component(d, i), dense.transposed(component(d, j)))
    dense.divide(_lower(d), rest)
    dense.divide(_lower(d), dense.transposed(rest))
    dense.add(half, rest, 1.0, 0.5, 0.0)
    for i in range(d.rows):
        dense.fill(Matrix(own.address + 8 * i * own.down, 1, d.rows, d.rows, 1), 0.0)
    dense.multiply(own, 1.0, component(d, 0), half)


def _symmetric(lower: Matrix) -> Matrix:
    result = dense.zeros(lower.rows, lower.rows)
    dense.add(result, lower, 1.0, 1.0, 0.0)
    dense.add(result, dense.transposed(lower), 0.0, 0.0, 1.0)
    return result


def cholesky_adjoint(call: Call) -> None:
    g, x, target = jets.output(call, 0), jets.kept(call, 0), jets.argument(call, 1)
    n = 0 if jets.is_constant(call, target) else x.rows
    width = _width(n)
    for j in range((n - 1) // width * width, -1, -width):
        k = min(j + width, n)
        d, earlier, below = block(x, j, k, j, k), block(x, j, k, 0, j), block(g, k, n, j, k)
        upper = dense.transposed_factors(_lower(d))
        jets.divide(call, transposed(d), upper, transposed(below))
        jets.multiply_on_right(call, block(g, k, n, 0, j), -1.0, below, earlier)
        jets.multiply_on_right(
            call, block(g, j, k, 0, k), -1.0, transposed(below), block(x, k, n, 0, k)
        )
        # The diagonal block's input has the cotangent Φ(S), for S = D⁻ᵀ (Φ(DᵀG) + Φ(DᵀG)ᵀ) D⁻¹.
        inner = jets.zeros(call, k - j, k - j)
        jets.multiply(
            call, inner, 1.0, transposed(d), jets.copy(call, block(g, j, k, j, k), 1.0, 1.0, 0.0)
        )
        s = jets.copy(call, inner, 1.0, 1.0, 0.0)
        jets.add(call, s, transposed(inner), 0.0, 0.0, 1.0)
        jets.divide(call, transposed(d), upper, s)
        jets.divide(call, transposed(d), upper, transposed(s))
        jets.multiply_on_right(call, block(g, j, k, 0, j), -1.0, s, earlier)
        jets.add(call, block(target, j, k, j, k), s, 1.0, 0.5, 0.0)
        jets.add(call, block(target, k, n, j, k), below, 1.0, 1.0, 1.0)


CHOLESKY = MatrixOperation(cholesky, cholesky_adjoint)
