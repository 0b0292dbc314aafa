"""Code generation for a function's Jacobian at a point, and for its products with vectors."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from llvmlite import ir
from numba import types

from probad._numba import cgutils
from probad.autodiff.trees import Shape, TreeLayout, Trees, as_floats, ranks
from probad.engine import frame, symbols
from probad.engine.codegen import sweeps
from probad.engine.codegen.callee import Callee, depth_of, reachable_symbols
from probad.engine.codegen.sweeps import Flat
from probad.engine.frontend.memory import REALLOCATES_LIST
from probad.engine.source import UnsupportedError
from probad.engine.symbols import BYTES, DOUBLE, VOID, WORD
from probad.engine.toolchain import operations
from probad.engine.type_names import in_words

Mode = Literal["forward", "reverse", "cheaper"]

# The directions in one sweep, over a function and over a derivative. See docs/dev/benchmarks.md.
# The code grows as the product of the widths, so a third derivative takes one at a time.
WIDTHS = {"plain": 8, "nested": 4, "nested twice": 1}


class CallTypes:
    """The types in a call whose arguments at the `active` positions are differentiated."""

    def __init__(
        self, typing_context: Any, function: Any, given: Sequence[types.Type], active: Sequence[int]
    ) -> None:
        self.given, self.active = given, active
        self.passed = [
            as_floats(typ, "argument") if position in active else typ
            for position, typ in enumerate(given)
        ]
        self.callee = Callee(typing_context, function, self.passed)
        self.input_type = types.Tuple([self.passed[position] for position in active])
        self.output_type = as_floats(self.callee.result_type, "function's result")


def require_same_ranks(vector: types.Type, primal: types.Type) -> None:
    if ranks(as_floats(vector, "tangent")) != ranks(primal):
        raise UnsupportedError(
            f"a product with {in_words(vector)}, where the primal is {in_words(primal)}",
            "A tangent or cotangent must have the shape of its primal.",
        )


class Linearisation:
    """Emits the sweeps that differentiate one call."""

    def __init__(self, trees: Trees, call: CallTypes, args: Sequence[ir.Value]) -> None:
        self._trees, self._call = trees, call
        context, builder = trees.context, trees.builder
        self.inputs, self._x = trees.flattened(*trees.select(call.given, args, call.active))
        self._constants = self.inputs.lengths
        for position, (typ, arg) in enumerate(zip(call.given, args, strict=True)):
            if position not in call.active:
                self._constants += frame.leaves_of(context, builder, typ, arg)
        self.outputs = TreeLayout(builder, call.output_type, self._output_shapes())
        self._flat = self._flat_function()
        self._y = trees.zeros(self.outputs.size)

    def value(self) -> ir.Value:
        """Return the function's result, which is available after any product or Jacobian."""
        return self._trees.view(self.outputs, self._y)

    def push_forward(self, typ: types.Type, tree: ir.Value) -> ir.Value:
        """Emit the Jacobian-vector product, as a tree like the result."""
        tangent = self._flattened_like(self.inputs, typ, tree)
        builder, result = self._trees.builder, self._trees.zeros(self.outputs.size)
        sweeps.forward(builder, self._flat, [self._x, tangent], [self._y, result], self._constants)
        self._propagate_nan(result, WORD(1))
        return self._trees.view(self.outputs, result)

    def pull_back(self, typ: types.Type, tree: ir.Value) -> ir.Value:
        """Emit the vector-Jacobian product, as a tree like the active arguments."""
        cotangent = self._flattened_like(self.outputs, typ, tree)
        builder, result = self._trees.builder, self._trees.zeros(self.inputs.size)
        if self._flat.depth.reversals:
            self._add_weighted_rows(result, cotangent)
        else:
            xs, ys = [self._x, result], [self._y, cotangent]
            sweeps.reverse(builder, self._flat, xs, ys, self._constants)
        return self._trees.view(self.inputs, result)

    def _flattened_like(self, primal: TreeLayout, typ: types.Type, tree: ir.Value) -> ir.Value:
        context, builder = self._trees.context, self._trees.builder
        layout, vector = self._trees.flattened(typ, tree)
        for length, expected in zip(layout.lengths, primal.lengths, strict=True):
            with builder.if_then(builder.icmp_signed("!=", length, expected), likely=False):
                message = "a tangent or cotangent does not have the shape of its primal"
                context.call_conv.return_user_exc(builder, ValueError, (message,))
        return vector

    def _add_weighted_rows(self, result: ir.Value, weights: ir.Value) -> None:
        """Add up the Jacobian's rows of nonzero weight, by forward sweeps, so 0 * NaN is 0."""
        trees, builder = self._trees, self._trees.builder
        rows, columns = self.outputs.size, self.inputs.size
        matrix = trees.zeros(rows, columns)
        self._fill(matrix, "forward")
        with cgutils.for_range(builder, rows) as row:
            weight = builder.load(trees.at(weights, row.index))
            with (
                builder.if_then(builder.fcmp_unordered("!=", weight, DOUBLE(0))),
                cgutils.for_range(builder, columns) as column,
            ):
                entry = builder.load(trees.at(trees.at(matrix, row.index, columns), column.index))
                total = trees.at(result, column.index)
                builder.store(builder.fadd(builder.load(total), builder.fmul(weight, entry)), total)

    def jacobian(self, mode: Mode) -> list[ir.Value]:
        """Emit a block of the Jacobian for each leaf of the result and each of the arguments."""
        trees, builder = self._trees, self._trees.builder
        rows, columns = self.outputs.size, self.inputs.size
        matrix = trees.zeros(rows, columns)
        if self._flat.depth.reversals:
            mode = "forward"
        elif mode == "cheaper":
            mode = self._mode_from_types()
        if mode == "cheaper":
            # A reverse sweep costs about two forward ones.
            is_tall = builder.icmp_signed(">=", builder.mul(rows, WORD(2)), columns)
            with builder.if_else(is_tall) as (tall, wide):
                with tall:
                    self._fill(matrix, "forward")
                with wide:
                    self._fill(matrix, "reverse")
        else:
            self._fill(matrix, mode)
        self._propagate_nan(matrix, columns)
        leaves = range(len(self.outputs.shapes)), range(len(self.inputs.shapes))
        return [self._block(matrix, row, column) for row, column in itertools.product(*leaves)]

    def _mode_from_types(self) -> Mode:
        """Choose the cheaper mode, or "cheaper" if that depends on sizes at run time."""
        rows, columns = (_constant_size(layout.size) for layout in (self.outputs, self.inputs))
        if rows is None:
            return "cheaper" if columns is None else "forward"
        if columns is None:
            return "reverse"
        return "forward" if rows >= columns > 1 else "reverse"

    def _fill(self, matrix: ir.Value, mode: str) -> None:
        """Fill in the Jacobian's columns or rows, by sweeps with several unit seeds each."""
        trees, builder = self._trees, self._trees.builder
        rows, columns = self.outputs.size, self.inputs.size
        count, length = (columns, rows) if mode == "forward" else (rows, columns)
        widest = list(WIDTHS.values())[min(self._flat.depth.order, 2)]
        # With several directions, Enzyme looks for a list's adjoints at its final address, and
        # cannot call an operation's rule.
        called = reachable_symbols(trees.context, self._flat.function) if mode == "reverse" else ()
        if any(name == REALLOCATES_LIST or name.startswith(operations.PREFIX) for name in called):
            widest = 1
        width = min(widest, _constant_size(count) or widest)
        steps = (WORD(1), columns) if mode == "forward" else (columns, WORD(1))
        # Even with no active entries, one sweep must run, for the value.
        stop = symbols.call(builder, "llvm.smax.i64", WORD, [count, WORD(1)])
        with (
            cgutils.for_range_slice(builder, WORD(0), stop, WORD(width)) as (first, _),
            self._temporary_memory(),
        ):
            seeds = [trees.zeros(count) for _ in range(width)]
            results = [trees.zeros(length) for _ in range(width)]
            for seed, direction in self._directions(first, seeds, count):
                builder.store(DOUBLE(1), trees.at(seed, direction))
            cgutils.memset(builder, self._y, builder.mul(rows, WORD(8)), 0)
            xs, ys = (seeds, results) if mode == "forward" else (results, seeds)
            sweeps.sweep(mode, builder, self._flat, [self._x, *xs], [self._y, *ys], self._constants)
            for result, direction in self._directions(first, results, count):
                line = trees.at(matrix, direction, steps[0])
                with cgutils.for_range(builder, length) as entry:
                    number = builder.load(trees.at(result, entry.index))
                    builder.store(number, trees.at(line, entry.index, steps[1]))

    def _directions(
        self, first: ir.Value, vectors: Sequence[ir.Value], count: ir.Value
    ) -> Iterator[tuple[ir.Value, ir.Value]]:
        """Yield each vector of a sweep with its direction, guarded by a test that it exists."""
        builder = self._trees.builder
        for lane, vector in enumerate(vectors):
            direction = builder.add(first, WORD(lane))
            with builder.if_then(builder.icmp_signed("<", direction, count)):
                yield vector, direction

    @contextlib.contextmanager
    def _temporary_memory(self) -> Iterator[None]:
        """Release a sweep's memory after it, unless an outer derivative may have a tape there."""
        builder = self._trees.builder
        if not getattr(builder, "is_outermost", False):
            yield
            return
        mark = symbols.call(builder, "probad_mark", BYTES, [])
        yield
        symbols.call(builder, "probad_release", VOID, [mark])

    def _propagate_nan(self, matrix: ir.Value, columns: ir.Value) -> None:
        """Set the derivatives of each NaN result to NaN, even if it was a constant."""
        trees, builder = self._trees, self._trees.builder
        with cgutils.for_range(builder, self.outputs.size) as row:
            value = builder.load(trees.at(self._y, row.index))
            with (
                builder.if_then(builder.fcmp_unordered("uno", value, value), likely=False),
                cgutils.for_range(builder, columns) as column,
            ):
                line = trees.at(matrix, row.index, columns)
                builder.store(DOUBLE(math.nan), trees.at(line, column.index))

    def _block(self, matrix: ir.Value, row: int, column: int) -> ir.Value:
        trees, builder = self._trees, self._trees.builder
        outputs, inputs = self.outputs, self.inputs
        shape = [*outputs.shapes[row], *inputs.shapes[column]]
        first_row = trees.at(matrix, outputs.offsets[row], inputs.size)
        corner = trees.at(first_row, inputs.offsets[column])
        if not outputs.shapes[row] or len(inputs.shapes) == 1:  # already contiguous
            return trees.leaf(shape, corner)
        height, width = outputs.sizes[row], inputs.sizes[column]
        block = trees.allocate(builder.mul(height, width))
        with cgutils.loop_nest(builder, [height, width], WORD) as (i, j):
            number = builder.load(trees.at(trees.at(corner, i, inputs.size), j))
            builder.store(number, trees.at(trees.at(block, i, width), j))
        return trees.leaf(shape, block)

    def _output_shapes(self) -> Sequence[Shape]:
        call, trees = self._call, self._trees
        if not any(ranks(call.output_type)):
            return [[] for _ in ranks(call.output_type)]
        args = self._arguments(trees, self._x, self._constants)
        predict = getattr(call.callee.function_type, "result_shapes", None)
        if predict and (shapes := predict(trees, call.passed, args)):
            return shapes
        result = call.callee.call(trees.context, trees.builder, args)
        return trees.layout(call.callee.result_type, result).shapes

    def _flat_function(self) -> Flat:
        context, callee = self._trees.context, self._call.callee
        constant_types = [constant.type for constant in self._constants]
        builder = sweeps.start_flat(self._trees.builder.module, "flat", constant_types)
        trees, (x, y, *constants) = Trees(context, builder), builder.function.args
        result = callee.call(context, builder, self._arguments(trees, x, constants))
        trees.write(callee.result_type, result, y, add=True)
        builder.ret_void()
        return Flat(builder.function, depth_of(context, builder.function))

    def _arguments(
        self, trees: Trees, x: ir.Value, constants: Sequence[ir.Value]
    ) -> list[ir.Value]:
        call, leaves = self._call, iter(constants)
        point = trees.view(trees.layout_from(call.input_type, leaves), x)
        return [
            trees.builder.extract_value(point, call.active.index(position))
            if position in call.active
            else frame.assemble(trees.context, trees.builder, typ, leaves)
            for position, typ in enumerate(call.passed)
        ]


def _constant_size(size: ir.Value) -> int | None:
    return size.constant if isinstance(size, ir.Constant) else None
