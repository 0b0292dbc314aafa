"""Generating the IR for one row's derivatives. Each back end puts its own loop around it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from probad._numba import cgutils
from probad.backends.arguments import Argument, Column, Constant, VariableColumn
from probad.engine import frame
from probad.engine.codegen import sweeps
from probad.engine.codegen.callee import depth_of
from probad.engine.codegen.program import Program
from probad.engine.codegen.sweeps import Flat
from probad.engine.source import UnsupportedError
from probad.engine.symbols import DOUBLE, DOUBLES, WORD

# Above this many, code that keeps the whole Hessian in registers is too slow to compile.
MAX_UNROLLED = 12


class ArgumentType(NamedTuple):
    """The role and the Numba type of an argument, which are all that is compiled in."""

    # A "unit" and a "predictor" replace a matrix and a vector by [1] and [their product].
    role: Literal["column", "constant", "variable", "variable column", "unit", "predictor"]
    stored: types.Type  # in the frame: the whole column, the constant, or the variable's shape

    @classmethod
    def of(cls, argument: Argument) -> "ArgumentType":
        if isinstance(argument, Column):
            role: Any = "variable column" if isinstance(argument, VariableColumn) else "column"
            return cls(role, frame.array_type(argument.values))
        if isinstance(argument, Constant):
            return cls("constant", frame.type_of(argument.value))
        return _variable_type(len(argument.shape))

    @property
    def is_variable(self) -> bool:
        return self.role in ("variable", "variable column", "predictor")

    @property
    def received(self) -> types.Type:
        """The type that the function gets."""
        stored = self.stored
        if self.role in ("unit", "predictor"):
            return types.Array(types.float64, 1, "C", readonly=True)
        if self.role == "variable":
            array = types.Array(types.float64, len(stored), "C", readonly=True)
            return array if stored.count else types.float64
        if self.role == "constant":
            return stored
        if stored.ndim > 1:
            if isinstance(stored.dtype, types.Integer) and stored.dtype != types.int64:
                # Arithmetic on whole rows keeps their type, so narrow ones would wrap around.
                return types.Array(types.int64, stored.ndim - 1, "C", readonly=True)
            return stored.copy(ndim=stored.ndim - 1)
        if isinstance(stored.dtype, types.Integer):
            return types.int64
        return types.float64 if isinstance(stored.dtype, types.Float) else stored.dtype

    @property
    def is_widened(self) -> bool:
        """Whether each row is a copy, of a wider type."""
        has_array_rows = self.role == "column" and self.stored.ndim > 1
        return has_array_rows and self.received.dtype != self.stored.dtype

    @property
    def passed(self) -> types.Type:
        """The type whose leaves go to the row function, beside the flat vector."""
        if self.role in ("variable column", "unit", "predictor"):
            return types.Tuple(())
        return self.stored if self.role == "variable" else self.received

    def __repr__(self) -> str:
        return f"{self.role} {frame.describe(self.stored)}"


@functools.cache
def _variable_type(ndim: int) -> ArgumentType:
    return ArgumentType("variable", frame.type_of((0,) * ndim))


@dataclass(frozen=True, eq=False)
class RowTypes:
    """The types of the arguments of a row function, and of the weights."""

    arguments: tuple[ArgumentType, ...]
    weights: ArgumentType | None

    @property
    def with_weights(self) -> tuple[ArgumentType, ...]:
        return (*self.arguments, self.weights) if self.weights else self.arguments

    @property
    def reads_in_place(self) -> bool:
        """Whether there are rows, and they are read without copying."""
        columns = [arg for arg in self.with_weights if arg.role == "column"]
        return bool(columns) and not any(arg.is_widened for arg in columns)

    @functools.cached_property
    def scalar_count(self) -> int:
        return sum(arg.is_variable and not arg.passed.count for arg in self.arguments)

    @functools.cached_property
    def scalar_dim(self) -> int | None:
        """The number of variables, if they are all scalars."""
        count = self.scalar_count
        return count if count == sum(arg.is_variable for arg in self.arguments) else None

    @functools.cached_property
    def unrolled_dim(self) -> int | None:
        """`scalar_dim`, if the variables are few enough for their sums to stay in registers."""
        dim = self.scalar_dim
        return dim if dim is not None and dim <= MAX_UNROLLED else None


# One object for equal types, so that it is hashed by identity and its properties are computed once.
interned_row_types = functools.cache(RowTypes)


def row_value(program: Program, function: Any, row: RowTypes, split_scalars: bool = False) -> Flat:
    """Build a flat function that adds one row's weighted value to y[0].

    With `split_scalars`, x has the scalar variables alone, and the first constant is all of theta.
    """
    context = program.context
    callee = program.callee(function, [arg.received for arg in row.arguments])
    if not isinstance(callee.result_type, types.Float | types.Integer | types.Boolean):
        raise UnsupportedError(
            f"a function that returns {callee.result_type}",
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
    dim = None if split_scalars else functools.partial(_dim, context, row)
    return Flat(builder.function, depth_of(context, builder.function), dim)


def _dim(
    context: Any, row: RowTypes, builder: ir.IRBuilder, constants: Sequence[ir.Value]
) -> ir.Value:
    if row.scalar_dim is not None:
        return WORD(row.scalar_dim)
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
        shape = [WORD(1)] if arg.role == "predictor" else [next(leaves) for _ in arg.passed]
        if shape:
            args.append(frame.make_array(context, builder, arg.received, theta, shape))
        elif scalars is None:
            args.append(builder.load(theta))
        else:
            args.append(builder.load(scalars))
            scalars = builder.gep(scalars, [WORD(1)])
        theta = builder.gep(theta, [frame.product(builder, shape)])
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

    def vector(entries: Sequence[float]) -> ir.Value:
        array = cgutils.alloca_once(builder, DOUBLE, size=len(entries))
        for index, entry in enumerate(entries):
            builder.store(DOUBLE(entry), builder.gep(array, [WORD(index)]))
        return array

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
