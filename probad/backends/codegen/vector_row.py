"""Generating the IR for the derivatives of a row with vector parameters, or many scalar ones.

The sums for vectors are in memory. Scalars are passed separately, since only then can LLVM keep
them in registers, and hoist what depends on them alone out of the loop.
"""

from typing import Any

from llvmlite import ir

from probad._numba import cgutils
from probad.backends.codegen.row_function import RowTypes, row_value
from probad.engine import frame, symbols
from probad.engine.codegen import sweeps
from probad.engine.codegen.program import Program
from probad.engine.codegen.sweeps import Flat
from probad.engine.symbols import DOUBLE, DOUBLES, VOID, WORD
from probad.engine.toolchain.optimize.loop_fission import ArgumentRole


def derivatives(program: Program, function: Any, row: RowTypes, width: int) -> ir.Function:
    """Build `void f(scalars, terms, theta, directions..., sums, products..., constants...)`.

    It adds a row's gradient in the vector parameters to `sums`, and its derivative along each of
    `width` directions to that product. The entries for the value and the scalar parameters go in
    `terms`, a line for each. `scalars` has the scalars' entries of theta and of each direction.
    """
    gradient, count, vectors = _gradient(program, function, row), row.scalar_count, 1 + width
    argument_types = [*[DOUBLES] * (2 + 2 * vectors), *gradient.constant_types[2:]]
    builder = symbols.define(program.module, "derivatives", VOID, argument_types)
    scalars, terms, *args = builder.function.args
    for vector in builder.function.args[: 2 + 2 * vectors]:
        vector.add_attribute("noalias")
    thetas, sums, constants = args[:vectors], args[vectors : 2 * vectors], args[2 * vectors :]

    def at(pointer: ir.Value, index: int) -> ir.Value:
        return builder.gep(pointer, [WORD(index)])

    xs, ys = ([cgutils.alloca_once(builder, DOUBLE, 1 + count) for _ in thetas] for _ in "xy")
    for line, (x, y) in enumerate(zip(xs, ys, strict=True)):
        for index in range(count):
            builder.store(builder.load(at(scalars, line * count + index)), at(x, index))
        for index in range(1 + count):
            builder.store(DOUBLE(0), at(y, index))
    if width:
        sweeps.forward(builder, gradient, xs, ys, [thetas, sums, *constants])
    else:
        builder.call(gradient.function, [*xs, *ys, *args])
    for line, y in enumerate(ys):
        for index in range(1 + count):
            builder.store(builder.load(at(y, index)), at(terms, line * (1 + count) + index))
    builder.ret_void()
    return builder.function


def roles(context: Any, row: RowTypes, width: int) -> list[ArgumentRole]:
    """Return the role in loop fission of each argument of `derivatives`."""
    found = [
        ArgumentRole.SHARED,
        ArgumentRole.TERMS,
        *[ArgumentRole.SHARED] * (1 + width),
        *[ArgumentRole.SUMS] * (1 + width),
    ]
    for arg in row.with_weights:
        own = [ArgumentRole.SHARED] * len(frame.leaf_types(context, arg.passed))
        if arg.role == "column":  # the rows of a matrix differ in their address alone
            own[0] = ArgumentRole.OWN
        found += own
    return found


def _gradient(program: Program, function: Any, row: RowTypes) -> Flat:
    """Build a flat function of the scalars, whose first two constants are theta and the sums."""
    value = row_value(program, function, row, split_scalars=True)
    builder = sweeps.start_flat(program.module, "gradient", [DOUBLES, *value.constant_types])
    x, y, theta, sums, *constants = builder.function.args
    if value.depth.reversals:  # `with_gradient` then goes entry by entry, all in memory
        whole = sweeps.with_gradient(row_value(program, function, row))
        builder.call(whole.function, [theta, sums, *constants])
        depth = whole.depth
    else:
        seed = cgutils.alloca_once_value(builder, DOUBLE(1.0))
        gradient, vector_gradient = (builder.gep(each, [WORD(1)]) for each in (y, sums))
        constants = [[theta, vector_gradient], *constants]
        depth = sweeps.reverse(builder, value, [x, gradient], [y, seed], constants)
    builder.ret_void()
    return Flat(builder.function, depth)
