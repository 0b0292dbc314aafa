"""Jets of matrices: a value with its derivatives along the directions of every forward sweep.

A routine that computes with jets in place of matrices gives derivatives of all orders. In an
adjoint, the result of each product and its right factor are cotangents.
"""

from typing import NamedTuple

from probad.engine.matrices import dense
from probad.engine.matrices.dense import Factors, Matrix
from probad.engine.rules.arena import calloc, newest_block
from probad.engine.rules.operations import MATRICES, MATRIX_WORDS, OPTION, TAPE
from probad.engine.rules.routines import Routine
from probad.engine.runtime.pointers import words_at
from probad.engine.toolchain.operations import ADJOINT, KEEPING

_MOST_ON_STACK = 1024  # entries, far more than any array that a kernel keeps there
_TAPE_WORDS = 6


class Call(NamedTuple):
    """The arguments of an operation's routine, as `toolchain/operations.py` lays them out."""

    frame: int
    frames: int  # for each component its frame, and for each sweep the frame that it shadows, or 0
    sweeps: int
    components: int
    products: int  # the multiplication table: triples of components (i, j, k)
    product_count: int
    mode: int


class MatrixJet(NamedTuple):
    """Matrices of one shape and strides, at an offset from the addresses in a table."""

    table: int
    offset: int
    rows: int
    columns: int
    down: int
    across: int


def option(call: Call) -> int:
    return words_at(call.frame)[OPTION]


def product(call: Call, index: int) -> tuple[int, int, int]:
    triple = words_at(call.products + 24 * index)
    return triple[0], triple[1], triple[2]


def component(a: MatrixJet, k: int) -> Matrix:
    address = words_at(a.table)[k]
    return Matrix(address + a.offset if address else 0, a.rows, a.columns, a.down, a.across)


def transposed(a: MatrixJet) -> MatrixJet:
    return MatrixJet(a.table, a.offset, a.columns, a.rows, a.across, a.down)


def block(a: MatrixJet, top: int, bottom: int, left: int, right: int) -> MatrixJet:
    offset = a.offset + 8 * (top * a.down + left * a.across)
    return MatrixJet(a.table, offset, bottom - top, right - left, a.down, a.across)


def argument(call: Call, position: int) -> MatrixJet:
    """Return an argument, or in an adjoint its cotangent. An inactive component has address 0."""
    at = MATRICES + MATRIX_WORDS * position
    words = words_at(call.frame + 8 * at)
    return MatrixJet(_addresses(call, at), 0, words[1], words[2], words[3] // 8, words[4] // 8)


@Routine
def _addresses(call: Call, at: int) -> int:
    table = calloc(call.components, 8)
    for k in range(call.components):
        frames = words_at(call.frames + 8 * k * (1 + call.sweeps))
        address = words_at(frames[0])[at]
        for sweep in range(1, 1 + call.sweeps):  # Enzyme's shadow of a constant is the constant
            if frames[sweep] and words_at(frames[sweep])[at] == words_at(frames[0])[at]:
                address = 0
        words_at(table)[k] = address
    return table


def output(call: Call, position: int) -> MatrixJet:
    """Return an output set to zero, or in an adjoint its cotangent. All of it may be written."""
    result = argument(call, position)
    _complete(call, result)
    return result


def zeros(call: Call, rows: int, columns: int) -> MatrixJet:
    result = MatrixJet(calloc(call.components, 8), 0, rows, columns, columns, 1)
    _complete(call, result)
    return result


@Routine
def _complete(call: Call, a: MatrixJet) -> None:
    for k in range(call.components):
        if not words_at(a.table)[k]:
            words_at(a.table)[k] = calloc(a.rows * a.columns, 8)
        elif call.mode != ADJOINT:
            dense.fill(component(a, k), 0.0)


@Routine
def is_constant(call: Call, a: MatrixJet) -> bool:
    """Return whether all of a jet's tangents are inactive, or in an adjoint its cotangents."""
    for k in range(0 if call.mode == ADJOINT else 1, call.components):
        if words_at(a.table)[k]:
            return False
    return True


@Routine
def fill(call: Call, a: MatrixJet, value: float) -> None:
    for k in range(call.components):
        dense.fill(component(a, k), value)


@Routine
def add(
    call: Call, c: MatrixJet, a: MatrixJet, below: float, diagonal: float, above: float
) -> None:
    """Add a to c, with a weight for each part."""
    for k in range(call.components):
        dense.add(component(c, k), component(a, k), below, diagonal, above)


def copy(call: Call, a: MatrixJet, below: float, diagonal: float, above: float) -> MatrixJet:
    is_by_columns = a.down == 1 and a.across != 1
    result = (
        transposed(zeros(call, a.columns, a.rows))
        if is_by_columns
        else zeros(call, a.rows, a.columns)
    )
    add(call, result, a, below, diagonal, above)
    return result


@Routine
def add_product(
    call: Call, c: MatrixJet, weight: float, a: MatrixJet, b: MatrixJet, index: int
) -> None:
    """Add one term of the table to c. A derivative that is all zero cancels even a NaN."""
    i, j, k = product(call, index)
    left, right = component(a, i), component(b, j)
    is_derivative = j > 0 or call.mode == ADJOINT
    if not ((i and dense.is_zero(left)) or (is_derivative and dense.is_zero(right))):
        dense.multiply(component(c, k), weight, left, right)


@Routine
def multiply(call: Call, c: MatrixJet, weight: float, a: MatrixJet, b: MatrixJet) -> None:
    """Add weight × a @ b to c."""
    for index in range(call.product_count):
        add_product(call, c, weight, a, b, index)


def multiply_on_right(call: Call, c: MatrixJet, weight: float, b: MatrixJet, a: MatrixJet) -> None:
    """Add weight × b @ a to c, where b may be a cotangent."""
    multiply(call, transposed(c), weight, transposed(a), transposed(b))


@Routine
def divide(call: Call, a: MatrixJet, factors: Factors, x: MatrixJet) -> None:
    """Overwrite x with the solution of a @ result = x, given the factors of a's value."""
    for index in range(call.product_count):
        i, _, k = product(call, index)
        if i:
            add_product(call, x, -1.0, a, x, index)
        elif (k == 0 and call.mode != ADJOINT) or not dense.is_zero(component(x, k)):
            dense.divide(factors, component(x, k))  # this is the last term for k


def keep(call: Call, place: int, a: MatrixJet) -> None:
    """Put a jet on the tape, at one of three places. Nothing may change it afterwards."""
    frame = words_at(call.frame)
    if call.mode == KEEPING:
        frame[TAPE] = frame[TAPE] if frame[TAPE] else calloc(3 * _TAPE_WORDS + 1, 8)
        words_at(frame[TAPE])[3 * _TAPE_WORDS] = call.components
        for field in range(_TAPE_WORDS):
            words_at(frame[TAPE])[place * _TAPE_WORDS + field] = a[field]


def keep_argument(call: Call, place: int, a: MatrixJet) -> None:
    """Put an argument on the tape, as a copy if the caller could still write to it."""
    if call.mode == KEEPING:
        keep(call, place, copy(call, a, 1.0, 1.0, 1.0) if _may_change(call, a) else a)


def kept(call: Call, place: int) -> MatrixJet:
    tape = words_at(call.frame)[TAPE]
    if not tape or words_at(tape)[3 * _TAPE_WORDS] != call.components:
        raise RuntimeError("the two passes over a matrix operation differ: please report this")
    words = words_at(tape + 8 * place * _TAPE_WORDS)
    return MatrixJet(words[0], words[1], words[2], words[3], words[4], words[5])


@Routine
def _may_change(call: Call, a: MatrixJet) -> bool:
    """Return whether any of a jet is a temporary array. A kernel never writes to its arguments."""
    is_temporary, chunk = a.rows * a.columns <= _MOST_ON_STACK, newest_block()
    while chunk:  # see the type `block` in arena.ll
        for k in range(call.components):
            is_temporary |= chunk <= words_at(a.table)[k] <= words_at(chunk)[1]
        chunk = words_at(chunk)[2]
    return is_temporary
