"""The CPU's products with the designs of linear predictors, compiled once for all models.

A model's kernel calls `_step` before and after each block of rows. Each thread has a work area: the
address of each column's values in this block, and then lines for the values that had to be
converted, for the entries of theta that codes stand for, and for four weighted columns.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types

from probad.backends.codegen.predictor_lines import (
    ADD_HESSIAN,
    ADD_VALUE,
    LINE,
    PREDICT,
    PREDICT_CHANGE,
)
from probad.backends.design_table import (
    ADDRESS,
    CODES,
    DENSE_STOP,
    DIM,
    ENTRY,
    FLOAT64,
    INDEXED_STOP,
    INPUT,
    INPUTS,
    KIND,
    OFFSET_STOP,
    RUN_STOP,
    SIZE,
    STRIDE,
    VALUES,
    field_of,
    read_numbers,
    strong_product,
)
from probad.engine import symbols
from probad.engine.codegen.program import Program
from probad.engine.kernel import Kernel, get_kernel
from probad.engine.runtime.pointers import doubles_at, words_at
from probad.engine.symbols import DOUBLE, WORD
from probad.special._core.intrinsics import accumulate, intrinsic, multiply_add


@dataclass(frozen=True)
class _OnRequest:
    """The recipe for a call on the table, and on the words of a request."""

    def build(self, program: Program, function: Any) -> None:
        builder, (table, request, *_) = program.entry, program.entry.function.args
        words = [builder.load(builder.gep(request, [WORD(k)])) for k in range(6)]
        signature = types.int64(types.CPointer(types.int64), *[types.int64] * len(words))
        builder.call(program.export(program.define("step", function, signature)), [table, *words])
        builder.ret_void()


@functools.cache
def chain_rule() -> Kernel:
    """Return the code. Whoever takes its address must keep it alive."""
    return get_kernel(_step, _OnRequest())


def _step(table: Any, action: int, work: int, lines: int, vector: int, start: int, n: int) -> int:
    """Fill the lines of the inputs from a vector, or add lines of derivatives to one of sums."""
    dense, inputs, x = table[DENSE_STOP], table[INPUTS], doubles_at(vector)
    if action >= ADD_VALUE:
        value = _total(_line(lines, 0), n)
        x[0] += value
        if action == ADD_VALUE:
            return 0
        check = 0.0
        for k in range(inputs * (inputs + 3) // 2 if action == ADD_HESSIAN else inputs):
            check += _total(_line(lines, 1 + k), n)
        if math.isfinite(value) and not math.isfinite(check):
            dense = 0  # only indexed columns have strong zeros
    # Products with an indexed column read across the columns, which in place share cache sets.
    must_copy = action == ADD_HESSIAN and dense < table[INDEXED_STOP]
    if action == PREDICT or must_copy or dense < table[DENSE_STOP]:
        _load(table, work, dense, must_copy, start, n)
    if action <= PREDICT_CHANGE:
        _predict(
            table, work, lines, x, table[OFFSET_STOP if action == PREDICT else INDEXED_STOP], n
        )
        return 0
    _add_gradient(table, work, dense, lines, doubles_at(vector + 8), n)
    if action == ADD_HESSIAN:
        half = doubles_at(vector + 8 * (1 + table[DIM]))
        _add_dense_products(table, work, dense, lines, half, n)
        _add_indexed_products(table, work, dense, lines, half, n)
    return 0


@intrinsic
def _add_product(_typing: Any, total: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Return total + a × b, fused if possible, and allow the compiler to reassociate the sum."""

    def generate(_context: Any, builder: ir.IRBuilder, _signature: Any, args: Any) -> ir.Value:
        fused = symbols.declare(builder.module, "llvm.fmuladd.f64", DOUBLE, [DOUBLE] * 3)
        return builder.call(fused, [*args[1:], args[0]], fastmath=("reassoc",))

    return types.float64(types.float64, types.float64, types.float64), generate


def _line(lines: int, number: int) -> Any:
    return doubles_at(lines + 8 * LINE * number)


def _second_derivatives(table: Any, lines: int, a: int, b: int) -> Any:
    """Return the line of the packed Hessian for the inputs of two columns."""
    inputs, u, v = table[INPUTS], field_of(table, a, INPUT), field_of(table, b, INPUT)
    low, high = min(u, v), max(u, v)
    return _line(lines, 1 + inputs + low * inputs - low * (low + 1) // 2 + high)


def _scratch(table: Any, work: int, number: int) -> int:
    return work + 64 * ((table[OFFSET_STOP] + 7) >> 3) + 8 * LINE * number


def _values(work: int, column: int) -> Any:
    return doubles_at(words_at(work)[column])


def _entries(table: Any, work: int, column: int) -> Any:
    return words_at(_scratch(table, work, table[OFFSET_STOP] + column))


def _total(line: Any, n: int) -> float:
    total = 0.0
    for row in range(n):
        total = accumulate(total, line[row])
    return total


def _load(table: Any, work: int, dense: int, must_copy: bool, start: int, n: int) -> None:
    """Locate a block of each column. Those from `dense` on, but for offsets, are indexed."""
    for column in range(table[OFFSET_STOP]):
        is_indexed = dense <= column < table[INDEXED_STOP]
        own, codes = _scratch(table, work, column), _scratch(table, work, 2 * table[OFFSET_STOP])
        words_at(work)[column] = own
        for turn in range(2 if is_indexed else 1):
            source = CODES if turn else VALUES
            stride, kind = (
                field_of(table, column, source + STRIDE),
                field_of(table, column, source + KIND),
            )
            address = field_of(table, column, source + ADDRESS) + start * stride
            if kind == FLOAT64 and stride == 8 and not (must_copy or is_indexed):
                words_at(work)[column] = address
            else:
                read_numbers(doubles_at(codes if turn else own), n, address, stride, kind)
        if is_indexed:
            values, entries = doubles_at(own), _entries(table, work, column)
            first, size = field_of(table, column, ENTRY), float(field_of(table, column, SIZE))
            for row in range(n):
                code = doubles_at(codes)[row]
                is_used = (code >= 0.0) & (code < size)
                entries[row] = first + int(code if is_used else 0.0)
                values[row] = values[row] if is_used else 0.0


def _predict(table: Any, work: int, lines: int, x: Any, stop: int, n: int) -> None:
    for number in range(table[INPUTS]):
        line = _line(lines, number)
        for row in range(n):
            line[row] = 0.0
    for column in range(stop):
        line, values = _line(lines, field_of(table, column, INPUT)), _values(work, column)
        if table[DENSE_STOP] <= column < table[INDEXED_STOP]:
            entries = _entries(table, work, column)
            for row in range(n):
                line[row] += strong_product(values[row], x[entries[row]])
        else:
            coefficient = x[field_of(table, column, ENTRY)] if column < table[DENSE_STOP] else 1.0
            for row in range(n):
                line[row] = multiply_add(values[row], coefficient, line[row])


def _add_gradient(table: Any, work: int, dense: int, lines: int, gradient: Any, n: int) -> None:
    for column in range(table[INDEXED_STOP]):
        line, values = _line(lines, 1 + field_of(table, column, INPUT)), _values(work, column)
        if column < dense:
            total = 0.0
            for row in range(n):
                total = _add_product(total, values[row], line[row])
            gradient[field_of(table, column, ENTRY)] += total
        else:
            entries = _entries(table, work, column)
            for row in range(n):
                gradient[entries[row]] += strong_product(values[row], line[row])


def _add_dense_products(table: Any, work: int, dense: int, lines: int, half: Any, n: int) -> None:
    """Add X'WX in tiles of 4 by 2 columns, whose sums stay in registers.

    The Hessian is `half` plus its transpose. A tile that overhangs its run repeats a column.
    """
    weighted, a = _scratch(table, work, 2 * table[OFFSET_STOP]), 0
    w0, w1, w2, w3 = _line(weighted, 0), _line(weighted, 1), _line(weighted, 2), _line(weighted, 3)
    while a < dense:
        height, b, stop = min(4, field_of(table, a, RUN_STOP) - a), a, a
        while b < dense:
            if b == stop:  # the columns of the next input begin
                stop, second = field_of(table, b, RUN_STOP), _second_derivatives(table, lines, a, b)
                for i in range(4):
                    line, values = _line(weighted, i), _values(work, a + min(i, height - 1))
                    for row in range(n):
                        line[row] = values[row] * second[row]
            width = min(2, stop - b)
            left, right = _values(work, b), _values(work, b + width - 1)
            l0 = l1 = l2 = l3 = r0 = r1 = r2 = r3 = 0.0
            for row in range(n):
                x, y = left[row], right[row]
                l0, r0 = _add_product(l0, w0[row], x), _add_product(r0, w0[row], y)
                l1, r1 = _add_product(l1, w1[row], x), _add_product(r1, w1[row], y)
                l2, r2 = _add_product(l2, w2[row], x), _add_product(r2, w2[row], y)
                l3, r3 = _add_product(l3, w3[row], x), _add_product(r3, w3[row], y)
            _add_tile_column(table, half, a, height, b, l0, l1, l2, l3)
            if width == 2:
                _add_tile_column(table, half, a, height, b + 1, r0, r1, r2, r3)
            b += width
        a += height


def _add_tile_column(
    table: Any, half: Any, a: int, height: int, b: int, s0: float, s1: float, s2: float, s3: float
) -> None:
    first = field_of(table, b, ENTRY) * table[DIM]
    for i in range(min(height, b - a + 1)):
        half[first + field_of(table, a + i, ENTRY)] += 0.5 * s0 if a + i == b else s0
        s0, s1, s2 = s1, s2, s3


def _add_indexed_products(table: Any, work: int, dense: int, lines: int, half: Any, n: int) -> None:
    """Add the products of each indexed column with the dense ones and the earlier indexed ones."""
    dim = table[DIM]
    for b in range(dense, table[INDEXED_STOP]):
        values, entries, a = _values(work, b), _entries(table, work, b), 0
        while a < dense:
            stop, second = field_of(table, a, RUN_STOP), _second_derivatives(table, lines, a, b)
            for row in range(n):
                first, factor = entries[row] * dim, values[row] * second[row]
                for k in range(a, stop):
                    half[first + field_of(table, k, ENTRY)] += _values(work, k)[row] * factor
            a = stop
        for a in range(dense, b + 1):
            second, share = _second_derivatives(table, lines, a, b), 0.5 if a == b else 1.0
            other_values, other_entries = _values(work, a), _entries(table, work, a)
            for row in range(n):
                term = strong_product(other_values[row], strong_product(values[row], second[row]))
                half[entries[row] * dim + other_entries[row]] += share * term
