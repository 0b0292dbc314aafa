"""The designs of a row function as a table of integers, which the chain rule reads at run time.

The row is differentiated in its *inputs*: its predictors and its scalar variables. A scalar
variable counts as a predictor with only an intercept. After a header, the table has a record for
each column of a design: first the dense columns, then the indexed ones, and then the offsets.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from probad._numba import cgutils
from probad.backends.arguments import Arguments, Predictor, Variable
from probad.backends.design import DenseBlock, DesignBlock, IndexedBlock, InterceptBlock
from probad.engine.symbols import DOUBLE, WORD

# The header: where each kind of column ends, the number of inputs, and the length of theta.
DENSE_STOP, INDEXED_STOP, OFFSET_STOP, INPUTS, DIM, HEADER = range(6)
# A record: the column's input, its first entry of theta and its number of entries; the end of the
# records with the same input (if dense) or the same block (if indexed); and two sources.
INPUT, ENTRY, SIZE, RUN_STOP, VALUES, CODES, RECORD = 0, 1, 2, 3, 4, 7, 10
# A source, at VALUES or CODES: the address of its first row, its stride in bytes, and its type.
ADDRESS, STRIDE, KIND = range(3)

_DTYPES = list(map(np.dtype, ["f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]))
_KINDS = {dtype: kind for kind, dtype in enumerate(_DTYPES)}
FLOAT64, _ZERO, _ONE = 0, len(_DTYPES), len(_DTYPES) + 1
_ZEROS, _ONES = (0, 0, _ZERO), (0, 0, _ONE)

Source = tuple[int, int, int]
Locate = Callable[[Any], tuple[int, tuple[int, ...]]]  # an array's address and strides on a device


def design_table(arguments: Arguments, locate: Locate) -> NDArray[np.int64]:
    """Return the table. It holds addresses, so the caller must keep the arrays alive."""
    dense: list[tuple[int, ...]] = []
    indexed: list[tuple[int, ...]] = []
    offsets: list[tuple[int, ...]] = []
    inputs = entry = 0
    for argument in arguments:
        if isinstance(argument, Predictor):
            blocks = argument.blocks
            if argument.offset is not None:
                offsets.append((inputs, 0, 0, 0, *_sources(argument.offset, locate)[0], *_ZEROS))
        elif isinstance(argument, Variable) and not argument.shape:
            blocks = (InterceptBlock(),)
        else:
            entry += argument.size if isinstance(argument, Variable) else 0
            continue
        stop = len(dense) + sum(b.size for b in blocks if not isinstance(b, IndexedBlock))
        for block in blocks:
            columns = list(_columns(block, locate)) if block.size else []
            if isinstance(block, IndexedBlock):
                end = len(indexed) + len(columns)
                indexed += [(inputs, entry, block.size, end, *each) for each in columns]
            else:
                dense += [(inputs, entry + k, 1, stop, *each) for k, each in enumerate(columns)]
            entry += block.size
        inputs += 1
    records = np.array([*dense, *indexed, *offsets], np.int64).reshape(-1, RECORD)
    records[len(dense) :, RUN_STOP] += len(dense)
    header = len(dense), len(dense) + len(indexed), len(records), inputs, entry
    return np.concatenate([header, records.ravel()], dtype=np.int64)


def _columns(block: DesignBlock, locate: Locate) -> Iterator[tuple[int, ...]]:
    """Yield the sources of the values and of the codes, for each column of a block."""
    if isinstance(block, InterceptBlock):
        yield *_ONES, *_ZEROS
    elif isinstance(block, DenseBlock):
        yield from ((*values, *_ZEROS) for values in _sources(block.values, locate))
    else:
        codes = _sources(block.codes, locate)
        values = [_ONES] * len(codes) if block.values is None else _sources(block.values, locate)
        yield from ((*first, *second) for first, second in zip(values, codes, strict=True))


def _sources(array: NDArray[Any], locate: Locate) -> list[Source]:
    kind = _KINDS.get(array.dtype)
    if kind is None or not array.flags.aligned:
        raise TypeError(f"compiled code cannot read this array of {array.dtype} in place")
    address, strides = locate(array)
    width = array.shape[1] if array.ndim > 1 else 1
    return [(address + k * strides[-1], strides[0], kind) for k in range(width)]


def field_of(table: Any, column: int, field: int) -> int:
    """Return one field of a column's record."""
    return table[HEADER + column * RECORD + field]


def strong_product(covariate: float, factor: float) -> float:
    """Multiply, such that a covariate of 0 cancels even an infinity or NaN."""
    return covariate * factor if covariate != 0.0 else 0.0


@intrinsic
def read_number(_typing: Any, address: Any, kind: Any) -> tuple[Any, Any]:
    """Return the number of some kind at an address, as a float."""

    def generate(context: Any, builder: ir.IRBuilder, _signature: Any, args: Any) -> ir.Value:
        result = cgutils.alloca_once_value(builder, DOUBLE(0))
        for load in _cases(context, builder, args[1]):
            builder.store(load(args[0]), result)
        return builder.load(result)

    return types.float64(types.int64, types.int64), generate


@intrinsic
def read_numbers(
    _typing: Any, target: Any, count: Any, address: Any, stride: Any, kind: Any
) -> tuple[Any, Any]:
    """Store `count` evenly spaced numbers of some kind at `target`, as floats."""

    def generate(context: Any, builder: ir.IRBuilder, _signature: Any, args: Any) -> ir.Value:
        target, count, address, stride, kind = args
        for load in _cases(context, builder, kind):
            with cgutils.for_range(builder, count) as loop:
                value = load(builder.add(address, builder.mul(loop.index, stride)))
                builder.store(value, builder.gep(target, [loop.index]))
        return context.get_dummy_value()

    return types.none(target, *[types.int64] * 4), generate


def _cases(context: Any, builder: ir.IRBuilder, kind: ir.Value) -> Iterator[Any]:
    """Emit a switch on a kind. In each case, yield a function that loads from an address."""
    done = builder.append_basic_block("read")
    switch = builder.switch(kind, done)
    for case in range(_ONE + 1):

        def load(address: ir.Value, case: int = case) -> ir.Value:
            if case >= _ZERO:
                return DOUBLE(case - _ZERO)
            typ = from_dtype(_DTYPES[case])
            pointer = builder.inttoptr(address, context.get_data_type(typ).as_pointer())
            value = context.unpack_value(builder, typ, pointer)
            return context.cast(builder, value, typ, types.float64)

        switch.add_case(WORD(case), block := builder.append_basic_block("kind"))
        builder.position_at_end(block)
        yield load
        builder.branch(done)
    builder.position_at_end(done)
