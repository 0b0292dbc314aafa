"""Forward and reverse sweeps over flat functions.

A flat function is `void f(double *x, double *y, constants...)`. It reads the entries that
derivatives are taken in from x, and *adds* its results to y. A sweep is a call to a marker,
which the toolchain hands to Enzyme once everything beneath it has been differentiated. A constant
that is given to a sweep as a list is one more vector with derivatives, like the xs or ys.

A reverse sweep never holds another. Enzyme's reverse of its own tapes can crash or hang at run
time, so the outer derivative is then taken by forward sweeps.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from llvmlite import ir

from probad._numba import cgutils
from probad.engine import symbols
from probad.engine.symbols import BYTES, DOUBLE, DOUBLES, VOID, WORD


class Depth(NamedTuple):
    """How many sweeps are nested inside a function, and how many of those are in reverse."""

    order: int = 0
    reversals: int = 0

    @classmethod
    def of(cls, called: Iterable[str]) -> "Depth":
        markers = [re.fullmatch(r"probad\.(?:forward|reverse)\.(\d+)\.(\d+)", s) for s in called]
        found = [(int(marker[2]), int(marker[1])) for marker in markers if marker]
        return cls(*map(max, zip((0, 0), *found, strict=True)))


class Flat(NamedTuple):
    function: ir.Function
    depth: Depth
    # The length of x, from the constants. Only `with_gradient` needs it.
    dim: Callable[[ir.IRBuilder, Sequence[ir.Value]], ir.Value] | None = None

    @property
    def constant_types(self) -> Sequence[ir.Type]:
        return self.function.function_type.args[2:]


def start_flat(module: ir.Module, name: str, constant_types: Sequence[ir.Type]) -> ir.IRBuilder:
    builder = symbols.define(module, name, VOID, [DOUBLES, DOUBLES, *constant_types])
    for arg in builder.function.args:
        if isinstance(arg.type, ir.PointerType):  # only y is written, so inputs may overlap
            arg.add_attribute("noalias")
    return builder


def forward(
    builder: ir.IRBuilder,
    flat: Flat,
    xs: Sequence[ir.Value],
    ys: Sequence[ir.Value],
    constants: Sequence[ir.Value],
) -> Depth:
    """Run `flat` on xs[0] and ys[0], and add its derivative along each other x to that y."""
    depth = Depth(flat.depth.order + 1, flat.depth.reversals)
    _mark(builder, "forward", depth, flat, xs, ys, constants)
    return depth


def reverse(
    builder: ir.IRBuilder,
    flat: Flat,
    xs: Sequence[ir.Value],
    ys: Sequence[ir.Value],
    constants: Sequence[ir.Value],
) -> Depth:
    """Run `flat` on xs[0] and ys[0], and add each other y times the Jacobian to that x."""
    assert not flat.depth.reversals
    depth = Depth(flat.depth.order + 1, 1)
    _mark(builder, "reverse", depth, flat, xs, ys, constants)
    return depth


def with_gradient(flat: Flat) -> Flat:
    """From a flat function with one result, another whose results are that and its gradient."""
    builder = start_flat(flat.function.module, "with_gradient", flat.constant_types)
    x, y, *constants = builder.function.args
    gradient = builder.gep(y, [WORD(1)])
    if flat.depth.reversals:
        builder.call(flat.function, [x, y, *constants])
        depth = _gradient_by_entries(builder, flat, x, gradient, constants)
    else:
        seed = cgutils.alloca_once_value(builder, DOUBLE(1.0))
        depth = reverse(builder, flat, [x, gradient], [y, seed], constants)
    builder.ret_void()
    return Flat(builder.function, depth)


def _gradient_by_entries(
    builder: ir.IRBuilder,
    flat: Flat,
    x: ir.Value,
    gradient: ir.Value,
    constants: Sequence[ir.Value],
) -> Depth:
    assert flat.dim
    dim = flat.dim(builder, constants)
    if isinstance(dim, ir.Constant):
        seed = cgutils.alloca_once(builder, DOUBLE, size=dim.constant)
    else:
        memory = symbols.call(builder, "malloc", BYTES, [builder.mul(dim, WORD(8))])
        seed = builder.bitcast(memory, DOUBLES)
    with cgutils.for_range(builder, dim) as entry:
        builder.store(DOUBLE(0), builder.gep(seed, [entry.index]))
    waste = cgutils.alloca_once_value(builder, DOUBLE(0))
    with cgutils.for_range(builder, dim) as entry:
        one, slope = (builder.gep(vector, [entry.index]) for vector in (seed, gradient))
        builder.store(DOUBLE(1), one)
        depth = forward(builder, flat, [x, seed], [waste, slope], constants)
        builder.store(DOUBLE(0), one)
    return depth


def _mark(
    builder: ir.IRBuilder,
    mode: str,
    depth: Depth,
    flat: Flat,
    xs: Sequence[ir.Value],
    ys: Sequence[ir.Value],
    constants: Sequence[ir.Value],
) -> None:
    def keyword(name: str) -> ir.Value:
        return ir.MetaDataString(builder.module, f"enzyme_{name}")

    # Without runtime activity, a variable that holds sometimes data and sometimes a parameter
    # makes Enzyme write derivatives into the data.
    args = [flat.function, keyword("width"), WORD(len(xs) - 1), keyword("runtime_activity")]
    args += [keyword("dup"), *xs, keyword("dup"), *ys]
    for constant in constants:
        is_vector = isinstance(constant, Sequence)
        args += [keyword("dup"), *constant] if is_vector else [keyword("const"), constant]
    name = f"probad.{mode}.{depth.reversals}.{depth.order}"
    marker_type = ir.FunctionType(VOID, [], var_arg=True)
    builder.call(cgutils.get_or_insert_function(builder.module, marker_type, name), args)
