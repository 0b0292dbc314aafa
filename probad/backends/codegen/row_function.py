"""Generating the IR for one row's derivatives. Each back end puts its own loop around it."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from probad._numba import cgutils
from probad.backends.arguments import ArgumentType, RowTypes
from probad.backends.predictors import design_matrices
from probad.engine import frame, symbols
from probad.engine.codegen import sweeps
from probad.engine.codegen.callee import depth_of
from probad.engine.codegen.program import Program
from probad.engine.codegen.sweeps import Flat
from probad.engine.source import UnsupportedError
from probad.engine.symbols import DOUBLE, DOUBLES, VOID, WORD
from probad.engine.toolchain.optimize.loop_fission import ArgumentRole
from probad.engine.type_names import in_words


def row_value(program: Program, function: Any, row: RowTypes, split_scalars: bool = False) -> Flat:
    """Build a flat function that adds one row's weighted value to y[0].

    With `split_scalars`, x has the scalar variables and predictors alone, and the first constant
    is all of theta.
    """
    context = program.context
    received = [arg.received for arg in row.arguments]
    matrices = design_matrices(function, row.arguments)
    callee = program.callee(function, received, as_stored=matrices, widens_floats=True)
    if not isinstance(callee.result_type, types.Float | types.Integer | types.Boolean):
        raise UnsupportedError(
            f"a function that returns {in_words(callee.result_type)}",
            "It must return one real number on every path. Sum an array with .sum().",
        )
    constant_types = [t for arg in row.with_weights for t in frame.leaf_types(context, arg.passed)]
    builder = sweeps.start_flat(program.module, "row", [DOUBLES] * split_scalars + constant_types)
    x, y, *constants = builder.function.args
    theta, scalars = (constants.pop(0), x) if split_scalars else (x, None)
    weight = constants[-1] if row.weights else None
    if weight is not None:  # a row of weight 0 may be outside the support
        with builder.if_then(builder.fcmp_ordered("==", weight, DOUBLE(0))):
            builder.ret_void()
    args = _call_arguments(context, builder, row.arguments, theta, scalars, constants)
    result = callee.call(context, builder, args)
    result = context.cast(builder, result, callee.result_type, types.float64)
    if weight is not None:
        result = builder.fmul(result, weight)
    builder.store(builder.fadd(builder.load(y), result), y)
    builder.ret_void()
    dim = functools.partial(_dim, context, row, split_scalars)
    return Flat(builder.function, depth_of(context, builder.function), dim)


def _dim(
    context: Any,
    row: RowTypes,
    is_split: bool,
    builder: ir.IRBuilder,
    constants: Sequence[ir.Value],
) -> ir.Value:
    if is_split or row.scalar_dim is not None:
        return WORD(row.scalar_count)
    leaves, dim = iter(constants), WORD(0)
    for arg in row.arguments:
        own = [next(leaves) for _ in frame.leaf_types(context, arg.passed)]
        dim = builder.add(dim, frame.product(builder, own)) if arg.is_variable else dim
    return dim


def _call_arguments(
    context: Any,
    builder: ir.IRBuilder,
    arguments: Sequence[ArgumentType],
    theta: ir.Value,
    scalars: ir.Value | None,
    constants: Sequence[ir.Value],
) -> list[ir.Value]:
    leaves, args = iter(constants), []
    for arg in arguments:
        if arg.role == "unit":
            one = cgutils.alloca_once_value(builder, DOUBLE(1))
            args.append(frame.make_array(context, builder, arg.received, one, [WORD(1)]))
            continue
        if not arg.is_variable:
            args.append(frame.assemble(context, builder, arg.passed, leaves))
            continue
        shape = [next(leaves) for _ in arg.passed]
        if not arg.is_scalar:
            args.append(frame.make_array(context, builder, arg.received, theta, shape))
        elif scalars is None:
            args.append(builder.load(theta))
        else:
            if arg.role == "vector predictor":
                args.append(frame.make_array(context, builder, arg.received, scalars, [WORD(1)]))
            else:
                args.append(builder.load(scalars))
            scalars = builder.gep(scalars, [WORD(1)])
        size = shape[0] if arg.is_predictor else frame.product(builder, shape)
        theta = builder.gep(theta, [size])
    return args


def packed_size(dim: int, order: int) -> int:
    """Return the number of entries in the value, gradient and upper Hessian, up to an order."""
    return [1, 1 + dim, 1 + dim + dim * (dim + 1) // 2][order]


@functools.cache
def packed_positions(dim: int, order: int) -> NDArray[np.intp]:
    """Return the packed position of each entry of the derivative of that order."""
    if order < 2:
        return np.arange(1, 1 + dim) if order else np.array(0)
    positions = np.zeros((dim, dim), dtype=np.intp)
    positions[np.triu_indices(dim)] = np.arange(1 + dim, packed_size(dim, 2))
    return np.maximum(positions, positions.T)


def unrolled_derivatives(value: Flat, dim: int, order: int) -> ir.Function:
    """Build `void f(x, y, constants...)`, which sets y to a row's packed derivatives."""
    flat = sweeps.with_gradient(value) if order else value
    builder = sweeps.start_flat(value.function.module, "derivatives", flat.constant_types)
    x, y, *constants = builder.function.args
    vector = functools.partial(_vector, builder)
    size = packed_size(dim, min(order, 1))
    first = vector([0.0] * size)
    offsets = [(first, index) for index in range(size)]
    if order == 2:
        seeds = [vector([float(i == j) for j in range(dim)]) for i in range(dim)]
        tangents = [vector([0.0] * (1 + dim)) for _ in range(dim)]
        sweeps.forward(builder, flat, [x, *seeds], [first, *tangents], constants)
        offsets += [(tangents[i], 1 + j) for i in range(dim) for j in range(i, dim)]
    else:
        builder.call(flat.function, [x, first, *constants])
    for index, (array, offset) in enumerate(offsets):
        entry = builder.load(builder.gep(array, [WORD(offset)]))
        builder.store(entry, builder.gep(y, [WORD(index)]))
    builder.ret_void()
    return builder.function


def three_derivatives(value: Flat) -> ir.Function:
    """Build the same as `unrolled_derivatives`, for one variable and to third order."""
    flat = sweeps.with_gradient(value)
    builder = sweeps.start_flat(value.function.module, "derivatives", flat.constant_types)
    x, y, *constants = builder.function.args
    xs = [x, *(_vector(builder, [seed]) for seed in (1.0, 1.0, 0.0))]
    ys = [_vector(builder, [0.0, 0.0]) for _ in xs]
    _forward_twice(builder, flat, [xs, ys], constants)
    for index, (line, offset) in enumerate([(0, 0), (0, 1), (1, 1), (3, 1)]):
        entry = builder.load(builder.gep(ys[line], [WORD(offset)]))
        builder.store(entry, builder.gep(y, [WORD(index)]))
    builder.ret_void()
    return builder.function


def _vector(builder: ir.IRBuilder, entries: Sequence[float]) -> ir.Value:
    array = cgutils.alloca_once(builder, DOUBLE, size=len(entries))
    for index, entry in enumerate(entries):
        builder.store(DOUBLE(entry), builder.gep(array, [WORD(index)]))
    return array


def vector_derivatives(
    program: Program, function: Any, row: RowTypes, width: int, only_order: int | None = None
) -> ir.Function:
    """Build `void f(scalars, terms, theta, directions..., sums, products..., constants...)`.

    It adds a row's gradient in the vector parameters to `sums`, and its derivative along each of
    `width` directions to that product. The entries for the value and the scalar parameters go in
    `terms`, a line for each. `scalars` has the scalars' entries of theta and of each direction.
    Only when they are passed separately can LLVM keep the scalars in registers, and hoist what
    depends on them alone out of the loop.

    With `only_order`, the terms that a derivative of that order does not need are 0, which spares
    the value. For order 3 the last of three directions must be zero, and its product gets the
    gradient's second derivative along the other two.
    """
    gradient = _vector_gradient(program, function, row)
    count, vectors = row.scalar_count, 1 + width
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
    if only_order == 3:
        _forward_twice(builder, gradient, [xs, ys, thetas, sums], constants)
    elif width:
        sweeps.forward(builder, gradient, xs, ys, [thetas, sums, *constants])
    else:
        builder.call(gradient.function, [*xs, *ys, *args])
    for line, y in enumerate(ys):
        for index in range(1 + count):
            is_unused = only_order and (not index or (only_order == 3 and line < width))
            term = DOUBLE(0) if is_unused else builder.load(at(y, index))
            builder.store(term, at(terms, line * (1 + count) + index))
    builder.ret_void()
    return builder.function


def _forward_twice(
    builder: ir.IRBuilder, flat: Flat, vectors: list[list[ir.Value]], constants: list[ir.Value]
) -> None:
    """Emit nested forward sweeps. Each vector comes with two shadows, and their mixed shadow."""
    count = len(vectors)
    argument_types = [DOUBLES] * count + [*flat.constant_types]
    inner = sweeps.start_flat(builder.module, "tangent", argument_types)
    args = inner.function.args
    x, y, *others = ([args[k], args[count + k]] for k in range(count))
    depth = sweeps.forward(inner, flat, x, y, [*others, *args[2 * count :]])
    inner.ret_void()
    x, y, *others = ([each[k], each[k + 2]] for k in range(2) for each in vectors)
    sweeps.forward(builder, Flat(inner.function, depth), x, y, [*others, *constants])


def fission_roles(context: Any, row: RowTypes, width: int) -> list[ArgumentRole]:
    """Return the role in loop fission of each argument of `vector_derivatives`."""
    shared, vectors = [ArgumentRole.SHARED], 1 + width
    found = [*shared, ArgumentRole.TERMS, *shared * vectors, *[ArgumentRole.SUMS] * vectors]
    for arg in row.with_weights:
        own = shared * len(frame.leaf_types(context, arg.passed))
        if arg.role == "column":  # the rows of a matrix differ in their address alone
            own[0] = ArgumentRole.OWN
        found += own
    return found


def _vector_gradient(program: Program, function: Any, row: RowTypes) -> Flat:
    """Build a flat function of the scalars, whose first two constants are theta and the sums."""
    value = row_value(program, function, row, split_scalars=True)
    builder = sweeps.start_flat(program.module, "gradient", [DOUBLES, *value.constant_types])
    x, y, theta, sums, *constants = builder.function.args
    if row.has_predictors and not row.has_array_variables:
        in_scalars = sweeps.with_gradient(value)
        builder.call(in_scalars.function, [x, y, theta, *constants])
        depth = in_scalars.depth
    elif row.has_predictors and value.depth.reversals:
        raise UnsupportedError(
            "a gradient inside a function of both linear predictors and an array parameter",
            "Declare the array's entries as scalar parameters.",
        )
    elif value.depth.reversals:  # `with_gradient` then goes entry by entry, all in memory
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
