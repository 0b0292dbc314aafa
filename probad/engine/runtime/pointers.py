"""Unchecked access to raw addresses, for probad's own Numba code, which is never differentiated."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable
from numpy.typing import DTypeLike, NDArray

from probad._numba import cgutils
from probad.engine.symbols import WORD

_CACHE_LINE = 64

# Without Numba's runtime, code counts no references and cannot allocate.
jit_without_runtime = register_jitable(_nrt=False, error_model="numpy")

yield_processor = types.ExternalFunction("sched_yield", types.int32())


def padded_zeros(length: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Allocate zeros that share no cache line with other data, to avoid false sharing."""
    margin = -(-_CACHE_LINE // np.dtype(dtype).itemsize)
    return np.zeros(length + 2 * margin, dtype)[margin:-margin]


def address(array: NDArray[Any]) -> int:
    return array.ctypes.data


def _from_address(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return builder.inttoptr(args[0], context.get_value_type(signature.return_type))


def _pointer_to(element: types.Type) -> Any:
    return intrinsic(lambda _typing, address: (types.CPointer(element)(types.int64), _from_address))


doubles_at, words_at, int32s_at = map(_pointer_to, (types.float64, types.int64, types.int32))


@intrinsic
def record_at(_typing: Any, address: Any, dtype: Any) -> tuple[Any, Any]:
    return dtype.dtype(types.int64, dtype), _from_address


@intrinsic
def call_at(_typing: Any, address: Any, words: Any) -> tuple[Any, Any]:
    """Call a C function that takes the 64-bit words of a tuple and returns one word."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        kind = ir.FunctionType(WORD, [WORD] * len(words))
        values = cgutils.unpack_tuple(builder, args[1])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.int64(types.int64, words), generate


@intrinsic
def compare_and_swap(_typing: Any, address: Any, expected: Any, new: Any) -> tuple[Any, Any]:
    """Atomically replace a word if it has the expected value, and return its old value."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        pointer = builder.inttoptr(args[0], WORD.as_pointer())
        return builder.extract_value(builder.cmpxchg(pointer, args[1], args[2], "seq_cst"), 0)

    return types.int64(types.int64, types.int64, types.int64), generate
