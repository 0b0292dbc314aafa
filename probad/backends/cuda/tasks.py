"""Small utility kernels that copy and reduce arrays on the GPU, with no bounds checks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from numba import types
from numpy.typing import DTypeLike, NDArray

from probad.backends.codegen.device_builders import Grid
from probad.backends.cuda.launcher import MAX_THREADS, Launcher
from probad.engine import symbols
from probad.engine.codegen.program import Program
from probad.engine.kernel import get_gpu_kernel

Pointer = tuple[int, DTypeLike]


@dataclass(frozen=True)
class _Task:
    """A kernel whose threads call `function(thread, threads, x, y, ...)`."""

    parameters: tuple[types.Type, ...]

    def build(self, program: Program, function: Any) -> None:
        kinds = list(map(program.context.get_value_type, self.parameters))
        signature = types.int64(types.int64, types.int64, *self.parameters)
        task, grid = program.define("task", function, signature), Grid(program, kinds)
        symbols.add_attributes(task, "alwaysinline")
        grid.builder.call(program.export(task), [grid.thread, grid.threads, *grid.parameters])
        grid.builder.ret_void()


def run(
    launcher: Launcher,
    function: Callable[..., int],
    threads: int,
    x: NDArray[Any],
    y: Pointer | tuple[None, DTypeLike],
    *args: Pointer | int,
    parts: int = 1,
    size: int = 0,
) -> NDArray[np.float64]:
    """Compile and run one of the functions below. x, y, `parts` and `size` go to the launcher."""
    parameters = tuple(
        types.CPointer(numba.from_dtype(np.dtype(arg[1])))
        if isinstance(arg, tuple)
        else types.int64
        for arg in ((0, x.dtype), y, *args)
    )
    ptx = get_gpu_kernel(function, _Task(parameters)).ptx
    words = [arg[0] if isinstance(arg, tuple) else arg for arg in args]
    threads = min(threads, MAX_THREADS)
    return launcher.run(ptx, threads, x, words, y=y[0], parts=parts, size=size).sums


def gather(
    thread: int, threads: int, layout: Any, out: Any, source: Any, count: int, ndim: int, picks: int
) -> int:
    """Copy in C order. `layout` has the shape, the strides, and with `picks` the rows."""
    for index in range(thread, count, threads):
        rest, offset = index, 0
        for axis in range(ndim - 1, 0, -1):
            offset += rest % layout[axis] * layout[ndim + axis]
            rest //= layout[axis]
        out[index] = source[offset + (layout[2 * ndim + rest] if picks else rest) * layout[ndim]]
    return 0


def summarise(
    thread: int, threads: int, _x: Any, out: Any, source: Any, count: int, step: int
) -> int:
    """Store each thread's minimum, maximum and sum. A NaN propagates to all three."""
    low, high, total = math.inf, -math.inf, 0.0
    for index in range(thread, count, threads):
        value = 1.0 * source[index * step]
        low = value if value < low or value != value else low
        high = value if value > high or value != value else high
        total += value
    out[thread], out[threads + thread], out[2 * threads + thread] = low, high, total
    return 0


def project(
    thread: int, threads: int, basis: Any, out: Any, sums: Any, rows: int, dim: int, width: int
) -> int:
    """Project each row's gradient, which follows its value in `sums`, on the basis."""
    for index in range(thread, rows * width, threads):
        first, column = index // width * (1 + dim), index % width
        total = math.nan if math.isnan(sums[first]) else 0.0
        for entry in range(dim):
            if basis[entry * width + column] != 0.0:
                total += sums[first + 1 + entry] * basis[entry * width + column]
        out[index] = total
    return 0


def add_products(
    thread: int,
    threads: int,
    _x: Any,
    out: Any,
    scores: Any,
    weights: Any,
    has_weights: int,
    weight_step: int,
    rows: int,
    width: int,
    parts: int,
) -> int:
    """Store partial sums of the scores' outer products, each divided by any weight."""
    for index in range(thread, parts * width * width, threads):
        total, left, right = 0.0, index // width % width, index % width
        for row in range(index // (width * width), rows, parts):
            weight = weights[row * weight_step] if has_weights else 1.0
            root = math.sqrt(weight) if weight > 0.0 else 1.0
            total += (scores[row * width + left] / root) * (scores[row * width + right] / root)
        out[index] = total
    return 0
