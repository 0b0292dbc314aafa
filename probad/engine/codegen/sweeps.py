"""Forward-mode and reverse-mode sweeps over flat functions.

A flat function is `void f(double *x, double *y, constants...)`. It reads its active inputs from x,
and *adds* its results to y. A sweep is a call to a marker function, which the toolchain passes to
Enzyme once its callees have been differentiated. A constant that is given to a sweep as a list is
one more active vector with its shadows, like the xs or ys.

Reverse sweeps are never nested. Enzyme's adjoint of its own tapes can crash or hang at run time,
so the outer derivative is then taken by forward sweeps.
"""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from llvmlite import ir

from probad._numba import cgutils
from probad.engine import symbols
from probad.engine.symbols import BYTES, DOUBLE, DOUBLES, VOID, WORD


class Depth(NamedTuple):
    """The number of sweeps that are nested in a function, and of reverse sweeps among them."""

    order: int = 0
    reversals: int = 0

    @classmethod
    def of(cls, called: Iterable[str]) -> "Depth":
        markers = [re.fullmatch(r"probad\.(?:forward|reverse)\.(\d+)\.(\d+)", s) for s in called]
        found = [(int(marker[2]), int(marker[1])) for marker in markers if marker]
        return cls(*map(max, zip((0, 0), *found, strict=True)))


class Flat(NamedTuple):
    """A flat function, with the depth of the sweeps in it."""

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


def sweep(
    mode: str,
    builder: ir.IRBuilder,
    flat: Flat,
    xs: Sequence[ir.Value],
    ys: Sequence[ir.Value],
    constants: Sequence[ir.Value],
) -> Depth:
    """Run `flat` on xs[0] and ys[0], with the other xs and ys as their shadows, in pairs.

    The "forward" mode adds the Jacobian times each shadow of x to that of y. The "reverse" mode
    adds each shadow of y times the Jacobian to that of x.
    """
    depth = Depth(flat.depth.order + 1, flat.depth.reversals + (mode == "reverse"))
    assert depth.reversals <= 1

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
    return depth


forward, reverse = functools.partial(sweep, "forward"), functools.partial(sweep, "reverse")


def with_gradient(flat: Flat) -> Flat:
    """Build a flat function that gives the one result of `flat`, followed by its gradient."""
    builder = start_flat(flat.function.module, "with_gradient", flat.constant_types)
    x, y, *constants = builder.function.args
    gradient = builder.gep(y, [WORD(1)])
    if flat.depth.reversals:
        builder.call(flat.function, [x, y, *constants])
        depth = _forward_gradient(builder, flat, gradient)
    else:
        seed = cgutils.alloca_once_value(builder, DOUBLE(1.0))
        depth = reverse(builder, flat, [x, gradient], [y, seed], constants)
    builder.ret_void()
    return Flat(builder.function, depth)


def _forward_gradient(builder: ir.IRBuilder, flat: Flat, gradient: ir.Value) -> Depth:
    """Emit a forward sweep for each entry of x, at the arguments of the function being built."""
    x, _, *constants = builder.function.args
    assert flat.dim
    dim = flat.dim(builder, constants)
    if isinstance(dim, ir.Constant):
        seed = cgutils.alloca_once(builder, DOUBLE, size=dim.constant)
    else:
        memory = symbols.call(builder, "malloc", BYTES, [builder.mul(dim, WORD(8))])
        seed = builder.bitcast(memory, DOUBLES)
    with cgutils.for_range(builder, dim) as entry:
        builder.store(DOUBLE(0), builder.gep(seed, [entry.index]))
    ignored = cgutils.alloca_once_value(builder, DOUBLE(0))
    with cgutils.for_range(builder, dim) as entry:
        one, partial = (builder.gep(vector, [entry.index]) for vector in (seed, gradient))
        builder.store(DOUBLE(1), one)
        depth = forward(builder, flat, [x, seed], [ignored, partial], constants)
        builder.store(DOUBLE(0), one)
    return depth
