"""Raw addresses in probad's own Numba code, which is never differentiated. Nothing is checked."""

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
    """Zeros that share no cache line with another thread's data."""
    margin = -(-_CACHE_LINE // np.dtype(dtype).itemsize)
    return np.zeros(length + 2 * margin, dtype)[margin:-margin]


def address(array: NDArray[Any]) -> int:
    return array.ctypes.data


def _pointer_to(element: types.Type) -> Any:
    @intrinsic
    def pointer(_typing: Any, address: Any) -> tuple[Any, Any]:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), generate

    return pointer


doubles_at, words_at = _pointer_to(types.float64), _pointer_to(types.int64)


@intrinsic
def record_at(_typing: Any, address: Any, dtype: Any) -> tuple[Any, Any]:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

    return dtype.dtype(types.int64, dtype), generate


@intrinsic
def call_at(_typing: Any, address: Any, words: Any) -> tuple[Any, Any]:
    """Call a C function that takes a tuple's 64-bit words and returns one."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        kind = ir.FunctionType(WORD, [WORD] * len(words))
        values = cgutils.unpack_tuple(builder, args[1])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.int64(types.int64, words), generate


@intrinsic
def compare_and_swap(_typing: Any, address: Any, expected: Any, new: Any) -> tuple[Any, Any]:
    """Atomically replace a word if it is as expected. Returns what it was."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        pointer = builder.inttoptr(args[0], WORD.as_pointer())
        return builder.extract_value(builder.cmpxchg(pointer, args[1], args[2], "seq_cst"), 0)

    return types.int64(types.int64, types.int64, types.int64), generate
