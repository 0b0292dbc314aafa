"""The loop over the rows of a function that takes linear predictors."""

from dataclasses import dataclass
from typing import Any, Literal

from llvmlite import ir

from probad._numba import cgutils
from probad.backends.codegen import loops, predictor_lines, row_function
from probad.backends.codegen.device_builders import ChunkBuilder
from probad.backends.codegen.loop_builder import LoopBuilder, Plan
from probad.engine.selfcheck import paths
from probad.engine.symbols import DOUBLE, WORD

_VECTORS = {"gradient": 1, "hvp": 2, "product": 2, "third": 4}  # of theta, and of sums
_BY_ROW = ("row values", "row derivatives", "three derivatives")
_ONLY_ORDER = {"product": 2, "third": 3}
_ACTIONS = {"value": predictor_lines.ADD_VALUE, "hessian": predictor_lines.ADD_HESSIAN}


@dataclass(frozen=True)
class PredictorLoop(loops.RowLoop):
    """A loop that differentiates each row in its inputs: its predictors and scalar variables.

    x and y are as in the loop that it replaces. For "hessian", a chunk's sums are the value, the
    gradient, and a matrix that gives the Hessian when its transpose is added. That holds the array
    variables constant. For "row derivatives", y has a line of the rows for each packed derivative
    after the value, and likewise for the "three derivatives" of a lone input.
    """

    result: Literal[
        "row values",
        "row derivatives",
        "three derivatives",
        "path",
        "value",
        "gradient",
        "hvp",
        "hessian",
        "product",
        "third",
    ]

    def _emit(self, loop: LoopBuilder, function: Any) -> None:
        builder, dim, result = loop.builder, loop.plan[Plan.DIM], self.result
        if result == "row values":
            loop.ignore_weights()
        count, vectors = loop.row.scalar_count, _VECTORS.get(result, 1)
        xs = [loop.row_of(loop.x, WORD(k), dim) for k in range(vectors)]
        inputs = cgutils.alloca_once(builder, DOUBLE, vectors * count)
        predictors = _load_scalars(loop, xs, inputs)
        derivatives, size = self._derivatives(loop, function)
        terms = cgutils.alloca_once(builder, DOUBLE, size)
        # The chain rule is spared the vectors that are zero or unused.
        n_xs, n_ys = (3, 1) if result == "third" else (vectors, vectors)
        kept = range(int(result in _BY_ROW[1:]) + size - size * n_ys // vectors, size)
        lines: predictor_lines.BlockLines | predictor_lines.GridLines
        if isinstance(loop, ChunkBuilder):
            lines = predictor_lines.BlockLines(loop, n_xs * count, len(kept))
        else:
            lines = predictor_lines.GridLines(loop, n_xs * count, len(kept))
        with loop.chunks() as chunk:
            ys, action = self._sums(loop, chunk), _ACTIONS.get(result, predictor_lines.ADD_GRADIENT)
            with lines.rows(xs[:n_xs], ys[-n_ys:], action) as (index, constants, sources, targets):
                for k in predictors:
                    given = builder.load(sources[k]) if k < len(sources) else DOUBLE(0)
                    builder.store(given, loop.at(inputs, k))
                arrays = [*xs, *ys] if result in _VECTORS else xs
                builder.call(derivatives, [inputs, terms, *arrays, *constants])
                if result == "path":
                    paths.discard(builder, builder.load(terms))
                    targets = []
                elif result in _BY_ROW:
                    start, stop = loop.plan[Plan.START], loop.plan[Plan.STOP]
                    first = builder.gep(loop.y, [builder.sub(index, start)])
                    length = builder.sub(stop, start)
                    targets = [loop.row_of(first, WORD(k), length) for k in range(len(kept))]
                for k, target in zip(kept, targets, strict=False):
                    builder.store(builder.load(loop.at(terms, k)), target)
        if result == "path":
            loop.record_path()

    def _derivatives(self, loop: LoopBuilder, function: Any) -> tuple[ir.Function, int]:
        """Return the function for one row, and the number of terms that it gives."""
        program, row, count = loop.program, loop.row, loop.row.scalar_count
        if self.result in _VECTORS:
            width, only_order = _VECTORS[self.result] - 1, _ONLY_ORDER.get(self.result)
            built = row_function.vector_derivatives(program, function, row, width, only_order)
            return program.export(built), (1 + width) * (1 + count)
        order = 2 if self.result in ("hessian", "row derivatives") else 0
        value = row_function.row_value(program, function, row, split_scalars=True)
        if self.result == "three derivatives":
            return program.export(row_function.three_derivatives(value)), 4
        built = row_function.unrolled_derivatives(value, count, order)
        return program.export(built), row_function.packed_size(count, order)

    def _sums(self, loop: LoopBuilder, chunk: ir.Value) -> list[ir.Value]:
        """Return the chunk's vectors of sums."""
        builder, dim = loop.builder, loop.plan[Plan.DIM]
        columns = builder.add(dim, WORD(1))
        match self.result:
            case "value":
                return [builder.gep(loop.y, [chunk])]
            case "gradient":
                return [loop.row_of(loop.y, chunk, columns)]
            case "hvp":
                first = loop.row_of(loop.y, chunk, builder.mul(columns, WORD(3)))
                return [first, builder.gep(first, [columns])]
            case "product" | "third":
                count = _VECTORS[self.result]
                first = loop.row_of(loop.y, chunk, builder.mul(columns, WORD(count)))
                return [loop.row_of(first, WORD(k), columns) for k in range(count)]
            case "hessian":
                return [loop.row_of(loop.y, chunk, builder.add(columns, builder.mul(dim, dim)))]
        return []


def _load_scalars(loop: LoopBuilder, xs: list[ir.Value], inputs: ir.Value) -> list[int]:
    """Copy the scalar variables from each x to the inputs, and return the predictors' positions."""
    builder, offsets = loop.builder, loop.scalar_offsets()
    kinds = [arg for arg in loop.row.arguments if arg.is_scalar]
    predictors = []
    for number, x in enumerate(xs):
        for k, (arg, offset) in enumerate(zip(kinds, offsets, strict=True), number * len(kinds)):
            if arg.is_predictor:
                predictors.append(k)
            else:
                builder.store(builder.load(builder.gep(x, [offset])), loop.at(inputs, k))
    return predictors


# The loop that takes the place of each general one.
REPLACEMENTS: dict[tuple[Any, ...], tuple[Any, ...]] = {
    (loops.UnrolledMap, 0): (PredictorLoop, "row values"),
    (loops.PathOnly,): (PredictorLoop, "path"),
    (loops.UnrolledSum, 0): (PredictorLoop, "value"),
    (loops.GradientSum,): (PredictorLoop, "gradient"),
    (loops.TangentSum, 1): (PredictorLoop, "hvp"),
    (loops.UnrolledSum, 2): (PredictorLoop, "hessian"),
    (loops.ProductSum, 2): (PredictorLoop, "product"),
    (loops.ProductSum, 3): (PredictorLoop, "third"),
    (loops.UnrolledMap, 2): (PredictorLoop, "row derivatives"),
    (loops.UnrolledMap, 3): (PredictorLoop, "three derivatives"),
}
