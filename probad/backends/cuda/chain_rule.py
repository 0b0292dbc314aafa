"""The GPU's products with the designs of linear predictors, compiled once for all models."""

from collections.abc import Callable
from typing import Any

import numpy as np

from probad._typing import Array
from probad.backends.arguments import Arguments
from probad.backends.codegen.row_function import packed_size
from probad.backends.cuda import tasks
from probad.backends.cuda.arrays import DeviceArray
from probad.backends.cuda.launcher import MAX_PARTIAL_SUMS, MAX_THREADS, Launcher
from probad.backends.design_table import (
    ADDRESS,
    CODES,
    DENSE_STOP,
    DIM,
    ENTRY,
    INDEXED_STOP,
    INPUT,
    INPUTS,
    KIND,
    OFFSET_STOP,
    RUN_STOP,
    SIZE,
    STRIDE,
    VALUES,
    design_table,
    field_of,
    read_number,
    strong_product,
)

_MIN_PART_ROWS = 16


class GpuDesign:
    """A row function's designs on a GPU, and the lines that its kernel reads and writes.

    `upload` gives an array's copy on the GPU, and keeps it alive.
    """

    def __init__(
        self,
        launcher: Launcher,
        arguments: Arguments,
        n_rows: int,
        upload: Callable[[Any], DeviceArray],
    ) -> None:
        table = design_table(arguments, lambda a: (upload(a)._address, upload(a).strides))
        self._columns, self._inputs, self._dim = table[[INDEXED_STOP, INPUTS, DIM]].tolist()
        self._launcher, self._n_rows = launcher, n_rows
        self._table = DeviceArray._copy_of(launcher.gpu, table)
        count = max(self._inputs + packed_size(self._inputs, 2), 4 * self._inputs + 2)
        self._lines = DeviceArray._empty(launcher.gpu, (count, n_rows))
        self.words = self._lines._address, n_rows

    def predict(self, x: Array, rows: range) -> None:
        """Fill the lines of the inputs. The rows of x are theta, and then any direction."""
        x = np.atleast_2d(x)
        args = self._table._pointer, self._n_rows, rows.start, rows.stop, len(x)
        tasks.run(self._launcher, _predict, len(rows), x, self._lines._pointer, *args)

    def add_sums(self, sums: Array, directions: int) -> None:
        """Apply the chain rule, and add to the sums of any `PredictorLoop`, known by their size."""
        inputs, size = self._inputs, 1 + self._dim
        if len(sums) == 1:
            sums += self._sum(_add_gradient, inputs, 1, 1)
            return
        for k in range(1 + directions):
            line = (1 + directions) * inputs + k * (1 + inputs)
            with np.errstate(all="ignore"):
                sums[k * size :][:size] += self._sum(_add_gradient, line, 1 + self._columns, size)
        if len(sums) > size and not directions:
            sums[size:] = self._sum(_add_hessian, 2 * inputs + 1, self._columns**2, self._dim**2)

    def add_by_row(self, sums: DeviceArray, rows: range) -> None:
        """Add each row's value and gradient to its row of `sums`."""
        jobs, size = 1 + self._columns, 1 + self._dim
        args = self._arguments(self._inputs, rows, 1, jobs, size)
        tasks.run(
            self._launcher, _add_gradient, len(rows) * jobs, np.zeros(0), sums._pointer, *args
        )

    def _sum(self, task: Callable[..., int], line: int, jobs: int, size: int) -> Array:
        """Run some jobs on each part of the rows, and add up the parts' sums."""
        most = max(1, min(MAX_THREADS // max(1, jobs), MAX_PARTIAL_SUMS // size))
        step = max(_MIN_PART_ROWS, -(-self._n_rows // most))
        parts = max(1, -(-self._n_rows // step))
        args = self._arguments(line, range(self._n_rows), step, jobs, size)
        x, y = np.zeros(0), (None, float)
        return tasks.run(self._launcher, task, parts * jobs, x, y, *args, parts=parts, size=size)

    def _arguments(self, line: int, rows: range, *sizes: int) -> tuple[Any, ...]:
        first = self._lines._address + 8 * line * self._n_rows, float
        return self._table._pointer, first, self._n_rows, rows.start, rows.stop, *sizes


def _read(table: Any, column: int, source: int, row: int) -> float:
    address = field_of(table, column, source + ADDRESS) + row * field_of(
        table, column, source + STRIDE
    )
    return read_number(address, field_of(table, column, source + KIND))


def _element(table: Any, column: int, row: int) -> tuple[int, float]:
    """Return the entry of theta that a column has in a row, and its covariate."""
    entry, code = field_of(table, column, ENTRY), _read(table, column, CODES, row)
    if 0.0 <= code < field_of(table, column, SIZE):
        return entry + int(code), _read(table, column, VALUES, row)
    return entry, 0.0


def _block_stop(table: Any, column: int) -> int:
    """Return the end of the columns that share this one's entries, or 0 unless it is the first."""
    if column < table[DENSE_STOP]:
        return column + 1
    stop = field_of(table, column, RUN_STOP)
    is_first = column == table[DENSE_STOP] or field_of(table, column - 1, RUN_STOP) != stop
    return stop if is_first else 0


def _predict(
    thread: int,
    threads: int,
    x: Any,
    lines: Any,
    table: Any,
    length: int,
    start: int,
    stop: int,
    vectors: int,
) -> int:
    for row in range(start + thread, stop, threads):
        for line in range(vectors * table[INPUTS]):
            lines[line * length + row] = 0.0
        for vector in range(vectors):
            for column in range(table[INDEXED_STOP]):
                entry, value = _element(table, column, row)
                line = vector * table[INPUTS] + field_of(table, column, INPUT)
                lines[line * length + row] += strong_product(value, x[vector * table[DIM] + entry])
        for column in range(table[INDEXED_STOP], table[OFFSET_STOP]):
            lines[field_of(table, column, INPUT) * length + row] += _read(
                table, column, VALUES, row
            )
    return 0


def _add_gradient(
    thread: int,
    threads: int,
    _x: Any,
    out: Any,
    table: Any,
    lines: Any,
    length: int,
    start: int,
    stop: int,
    step: int,
    jobs: int,
    size: int,
) -> int:
    """Add to the sums of each part of `step` rows. A job is the value, or one column's entries."""
    for index in range(thread, (stop - start + step - 1) // step * jobs, threads):
        part, a = index // jobs, index % jobs - 1
        first, last = start + part * step, min(start + part * step + step, stop)
        if a < 0:
            total = 0.0
            for row in range(first, last):
                total += lines[row]
            out[part * size] += total
            continue
        line = (1 + field_of(table, a, INPUT)) * length
        for column in range(a, _block_stop(table, a)):
            for row in range(first, last):
                entry, value = _element(table, column, row)
                out[part * size + 1 + entry] += strong_product(value, lines[line + row])
    return 0


def _add_hessian(
    thread: int,
    threads: int,
    _x: Any,
    out: Any,
    table: Any,
    lines: Any,
    length: int,
    start: int,
    stop: int,
    step: int,
    jobs: int,
    size: int,
) -> int:
    """As `_add_gradient`, with a job for each pair of columns. No two write the same address."""
    columns, inputs, dim = table[INDEXED_STOP], table[INPUTS], table[DIM]
    for index in range(thread, (stop - start + step - 1) // step * jobs, threads):
        part, a, b = index // jobs, index % jobs // columns, index % jobs % columns
        if a > b:
            continue
        first, last = start + part * step, min(start + part * step + step, stop)
        u, v = field_of(table, a, INPUT), field_of(table, b, INPUT)
        low, share = min(u, v), 0.5 if a == b else 1.0
        line = (low * inputs - low * (low + 1) // 2 + max(u, v)) * length
        if b < table[DENSE_STOP]:
            total = 0.0
            for row in range(first, last):
                term = strong_product(_read(table, b, VALUES, row), lines[line + row])
                total += strong_product(_read(table, a, VALUES, row), term)
            out[part * size + field_of(table, a, ENTRY) * dim + field_of(table, b, ENTRY)] = (
                share * total
            )
            continue
        for left in range(a, _block_stop(table, a)):
            for right in range(b, _block_stop(table, b)):
                for row in range(first, last):
                    i, x = _element(table, left, row)
                    j, y = _element(table, right, row)
                    out[part * size + i * dim + j] += share * strong_product(
                        x, strong_product(y, lines[line + row])
                    )
    return 0
