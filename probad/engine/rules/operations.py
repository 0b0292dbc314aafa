"""Operations: functions of matrices whose derivatives are computed by routines, and not by Enzyme.

`toolchain/operations.py` takes a call through each sweep, and `matrices/jets.py` reads its frame.
"""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import TypingError, types

from probad._numba import cgutils
from probad.engine import symbols
from probad.engine.codegen.builtins import Builtin, Types, Values
from probad.engine.rules.routines import Routine
from probad.engine.runtime import linking
from probad.engine.symbols import DOUBLE, WORD, WORDS
from probad.engine.toolchain.operations import PREFIX, SLOT

# The words of a frame. Each matrix has its address, its shape, and its strides in bytes.
RESULT, TAPE, OPTION, MATRICES = range(4)
MATRIX_WORDS = 5


class MatrixOperation(Builtin):
    """A function of an integer option and of float64 arrays, in which a vector is a column.

    Its outputs come first, and must be new arrays. `on_jets` fills them in, with their tangents,
    and `adjoint` adds to the inputs' cotangents. Each is compiled when a kernel first reaches it.
    """

    def __init__(
        self, on_jets: Callable[[Any], None], adjoint: Callable[[Any], None] | None = None
    ) -> None:
        self._name = on_jets.__name__
        linking.register(SLOT + self._name, on_jets.__module__, _Slot(on_jets))
        if adjoint:
            linking.register(f"{SLOT}{self._name}_adjoint", adjoint.__module__, _Slot(adjoint))

    def __repr__(self) -> str:
        return self._name

    def result_type(self, typing_context: Any, given: Types) -> types.Type:
        if not all(map(is_matrix, given[1:])):
            raise TypingError(f"{self._name} takes vectors and matrices of real numbers")
        return types.none

    def emit(self, context: Any, builder: ir.IRBuilder, given: Types, args: Values) -> None:
        words = [WORD(0), context.cast(builder, args[0], given[0], types.int64)]
        for typ, value in zip(given[1:], args[1:], strict=True):
            array = context.make_array(typ)(context, builder, value)
            shape, strides = (
                cgutils.unpack_tuple(builder, x) for x in (array.shape, array.strides)
            )
            words += [array.data, *[*shape, WORD(1)][:2], *[*strides, WORD(8)][:2]]
        # On the heap, since the second pass of a reverse sweep reads it again.
        frame = context.nrt.allocate(builder, WORD(8 * (TAPE + len(words))))

        def store(value: ir.Value, index: int) -> None:
            place = builder.gep(builder.bitcast(frame, WORDS), [WORD(index)], inbounds=True)
            stored = builder.store(value, builder.bitcast(place, value.type.as_pointer()))
            # LLVM would merge stores of 0 into a `memset`, whose type Enzyme cannot tell.
            stored.set_metadata("nontemporal", builder.module.add_metadata([cgutils.int32_t(1)]))

        for index, word in enumerate(words, TAPE):
            store(word, index)
        name = PREFIX + self._name
        store(symbols.call(builder, name, DOUBLE, [frame], "nofree", "nounwind"), RESULT)


def is_matrix(typ: types.Type) -> bool:
    return isinstance(typ, types.Array) and typ.dtype == types.float64 and typ.ndim in (1, 2)


class _Slot:
    """The address of a routine, or 0 until `probad_operate` has called the function beside it."""

    def __init__(self, function: Callable[[Any], None]) -> None:
        self._routine, self._loader = Routine(function), self._load
        self._words = (ctypes.c_int64 * 2)(0, id(self._loader))

    def address(self) -> int:
        return ctypes.addressof(self._words)

    def _load(self) -> None:
        self._words[0] = self._routine.address()
