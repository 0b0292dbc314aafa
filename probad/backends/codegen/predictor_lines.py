"""The buffers between a model's kernel and the chain rule, on each device.

A line holds one quantity for consecutive rows. The kernel reads a line for each of its inputs, and
writes one for the value and for each derivative. For a Hessian-vector product, the change of each
along the direction follows.
"""

import contextlib
from collections.abc import Iterator, Sequence

from llvmlite import ir

from probad._numba import cgutils
from probad.backends import design_table
from probad.backends.codegen.device_builders import ChunkBuilder
from probad.backends.codegen.loop_builder import LoopBuilder
from probad.engine import symbols
from probad.engine.symbols import BYTES, DOUBLE, DOUBLES, VOID, WORD, WORDS

BLOCK = 128  # rows, so that a block of 20 columns stays in the first cache
LINE = BLOCK + 8  # the padding spreads the lines over the cache's sets
PREDICT, PREDICT_CHANGE, ADD_VALUE, ADD_GRADIENT, ADD_HESSIAN = range(5)

_ALIGNMENT = 64  # bytes
_CHAIN_RULE = ir.FunctionType(VOID, [WORDS] * 4)

# A row's number, its function's constants, and the addresses of its inputs and of its outputs.
LineRow = tuple[ir.Value, list[ir.Value], list[ir.Value], list[ir.Value]]


class BlockLines:
    """A CPU's lines, which hold one block of rows. The kernel calls the chain rule around each."""

    def __init__(self, loop: ChunkBuilder, inputs: int, outputs: int) -> None:
        self._loop, self._counts, builder = loop, (inputs, outputs), loop.builder
        table, code = loop.predictor_words()
        self._table = builder.inttoptr(table, WORDS)
        self._code = builder.inttoptr(code, _CHAIN_RULE.as_pointer())
        self._request = cgutils.alloca_once(builder, WORD, 6)
        self._lines = cgutils.alloca_once(builder, DOUBLE, (inputs + outputs) * LINE)
        self._lines.align = _ALIGNMENT
        # The layout of the work area is in cpu/chain_rule.py. Calling `malloc` would make every
        # row mark and release the arena, which prevents vectorisation.
        columns = builder.load(loop.at(self._table, design_table.OFFSET_STOP))
        size = builder.mul(builder.add(columns, WORD(3)), WORD(8 * (2 * LINE + 1)))
        memory = builder.ptrtoint(symbols.call(builder, "probad_reserve", BYTES, [size]), WORD)
        self._work = builder.and_(builder.add(memory, WORD(_ALIGNMENT - 1)), WORD(-_ALIGNMENT))

    @contextlib.contextmanager
    def rows(
        self, xs: Sequence[ir.Value], ys: Sequence[ir.Value], action: int
    ) -> Iterator[LineRow]:
        """Emit a loop over the chunk's rows, with inputs from xs, whose outputs are added to ys."""
        loop, builder, (inputs, outputs) = self._loop, self._loop.builder, self._counts
        with loop.blocks(BLOCK) as block:
            for k, x in enumerate(xs):
                self._call(PREDICT_CHANGE if k else PREDICT, k * inputs // len(xs), x, *block)
            with loop.rows(*block) as (index, constants):
                first = builder.gep(self._lines, [builder.sub(index, block[0])], inbounds=True)
                places = [loop.at(first, k * LINE) for k in range(inputs + outputs)]
                yield index, constants, places[:inputs], places[inputs:]
            for k, y in enumerate(ys):
                self._call(action, inputs + k * outputs // len(ys), y, *block)

    def _call(
        self, action: int, line: int, vector: ir.Value, start: ir.Value, stop: ir.Value
    ) -> None:
        loop, builder = self._loop, self._loop.builder
        addresses = (builder.ptrtoint(p, WORD) for p in (loop.at(self._lines, line * LINE), vector))
        words = WORD(action), self._work, *addresses, start, builder.sub(stop, start)
        for position, word in enumerate(words):
            builder.store(word, loop.at(self._request, position))
        builder.call(self._code, [self._table, self._request, WORDS(None), WORDS(None)])


class GridLines:
    """A GPU's lines, which hold all the rows. Other kernels fill them and apply the chain rule."""

    def __init__(self, loop: LoopBuilder, inputs: int, outputs: int) -> None:
        self._loop, self._counts = loop, (inputs, outputs)

    @contextlib.contextmanager
    def rows(
        self, xs: Sequence[ir.Value], ys: Sequence[ir.Value], action: int
    ) -> Iterator[LineRow]:
        loop, builder, (inputs, outputs) = self._loop, self._loop.builder, self._counts
        address, length = loop.predictor_words()
        with loop.rows() as (index, constants):
            first = builder.gep(builder.inttoptr(address, DOUBLES), [index])
            places = [loop.row_of(first, WORD(k), length) for k in range(inputs + outputs)]
            yield index, constants, places[:inputs], places[inputs:]
