"""Loops over vectors that are padded with zeros to a whole number of SIMD lanes.

The loops that LLVM vectorises start with tests for overlap and end with a remainder. In the few
dimensions of most posteriors, those take longer than the arithmetic.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from probad._numba import cgutils

_LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), _LANES)
_I64, _I32 = ir.IntType(64), ir.IntType(32)


def zeros(*shape: int) -> NDArray[np.float64]:
    """Allocate zeros with the last axis padded, on cache lines that no other array shares."""
    padded = (*shape[:-1], -(-shape[-1] // _LANES) * _LANES)
    size = math.prod(padded)
    memory = np.zeros(size + 2 * _LANES)
    first = -memory.ctypes.data // 8 % _LANES
    return memory[first : first + size].reshape(padded)


def padded(array: NDArray[np.float64]) -> NDArray[np.float64]:
    result = zeros(*array.shape)
    result[..., : array.shape[-1]] = array
    return result


class Lanes:
    """One SIMD register: a slice of a vector, or a broadcast scalar. Arithmetic on it emits IR."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, address: ir.Value = None) -> None:
        self._builder, self.value, self._address = builder, value, address

    def __add__(self, other: "Lanes") -> "Lanes":
        return Lanes(self._builder, self._builder.fadd(self.value, other.value))

    def __mul__(self, other: "Lanes") -> "Lanes":
        return Lanes(self._builder, self._builder.fmul(self.value, other.value))

    def set(self, new: "Lanes") -> None:
        self.value = new.value
        self._builder.store(new.value, self._address, align=8)


def simd_loop(body: Callable[..., Any]) -> Any:
    """Turn `body` into a SIMD loop, for compiled code, over padded vectors and scalars.

    The first argument sets the length. If `body` returns a tuple, the loop sums each item.
    """
    parameters = inspect.signature(body).parameters
    probe = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "probe")
    dummy = Lanes(
        ir.IRBuilder(probe.append_basic_block()), _VECTOR(None), _VECTOR.as_pointer()(None)
    )
    count = len(body(*[dummy] * len(parameters)) or ())

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        given = list(zip(signature.args[0], cgutils.unpack_tuple(builder, args[0]), strict=True))
        length = context.make_array(given[0][0])(context, builder, given[0][1]).nitems
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(count)]
        with cgutils.for_range_slice(builder, _I64(0), length, _I64(_LANES)) as (first, _):
            terms = body(*(_lanes_at(context, builder, *each, first) for each in given))
            for total, term in zip(sums, terms or (), strict=True):
                builder.store(builder.fadd(builder.load(total), term.value), total)
        totals = [_sum_of_lanes(builder, builder.load(total)) for total in sums]
        return context.make_tuple(builder, signature.return_type, totals)

    @intrinsic
    def loop(_typing: Any, *args: Any) -> tuple[Any, Any]:
        return types.Tuple([types.float64] * count)(types.StarArgTuple(args)), generate

    return loop


def _lanes_at(
    context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value, first: ir.Value
) -> Lanes:
    if not isinstance(kind, types.Array):
        single = builder.insert_element(_VECTOR(None), value, _I32(0))
        return Lanes(builder, _shuffled(builder, single, [0] * _LANES))
    data = context.make_array(kind)(context, builder, value).data
    address = builder.bitcast(builder.gep(data, [first]), _VECTOR.as_pointer())
    return Lanes(builder, builder.load(address, align=8, typ=_VECTOR), address)


def _sum_of_lanes(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    while half := vector.type.count // 2:
        parts = (_shuffled(builder, vector, list(range(k, k + half))) for k in (0, half))
        vector = builder.fadd(*parts)
    return builder.extract_element(vector, _I32(0))


def _shuffled(builder: ir.IRBuilder, vector: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_I32, len(lanes))(lanes))


@simd_loop
def copy(destination: Lanes, source: Lanes) -> None:
    destination.set(source)


@simd_loop
def add_product(total: Lanes, a: Lanes, b: Lanes) -> None:
    total.set(total + a * b)


@simd_loop
def set_product(product: Lanes, a: Lanes, b: Lanes) -> None:
    product.set(a * b)


@simd_loop
def dot(a: Lanes, b: Lanes) -> tuple[Lanes]:
    return (a * b,)
