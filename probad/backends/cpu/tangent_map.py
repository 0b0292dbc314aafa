"""The loop that gives each row's derivative along one direction, at the cost of a few values."""

from dataclasses import dataclass
from typing import Any

from probad._numba import cgutils
from probad.backends.codegen import row_function
from probad.backends.codegen.loop_builder import LoopBuilder, Plan
from probad.backends.codegen.loops import RowLoop
from probad.engine.codegen import sweeps
from probad.engine.symbols import DOUBLE, DOUBLES, WORD


@dataclass(frozen=True)
class TangentMap(RowLoop):
    """A map by one forward sweep in each row. The rows of x are the point and the direction."""

    def _emit(self, loop: LoopBuilder, function: Any) -> None:
        builder, program = loop.builder, loop.program
        loop.ignore_weights()
        flat = row_function.row_value(program, function, loop.row)
        inner = sweeps.start_flat(program.module, "tangent", [DOUBLES, *flat.constant_types])
        x, y, along, *others = inner.function.args
        inner.store(DOUBLE(0), y)
        value = cgutils.alloca_once_value(inner, DOUBLE(0))
        sweeps.forward(inner, flat, [x, along], [value, y], others)
        inner.ret_void()
        tangent = program.export(inner.function)
        direction = loop.row_of(loop.x, WORD(1), loop.plan[Plan.DIM])
        with loop.chunks(), loop.rows() as (index, constants):
            result = loop.row_of(loop.y, builder.sub(index, loop.plan[Plan.START]), WORD(1))
            builder.call(tangent, [loop.x, result, direction, *constants])
