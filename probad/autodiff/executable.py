"""Calls of a compiled function from Python, with its result returned as arrays and floats."""

import copy
import math
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from probad._caching import cached_property
from probad._numba import cgutils
from probad._typing import Args, Array
from probad.autodiff.trees import Trees, as_floats, ranks
from probad.engine import frame, symbols
from probad.engine.codegen.program import Program
from probad.engine.fingerprint import fingerprint
from probad.engine.kernel import Kernel, get_kernel
from probad.engine.selfcheck import is_enabled, paths
from probad.engine.symbols import DOUBLE, DOUBLES, VOID, WORD

# The result vector holds its own size, whether it has a NaN, the path that a derivative took, the
# lengths of all axes, and then the numbers. If it is too short, only the size and the path are set.
SIZE, HAS_NAN, PATH = range(3)
LENGTHS = PATH + paths.PATH_WORDS
_PATH_BYTES = slice(8 * PATH, 8 * LENGTHS)


@dataclass(frozen=True)
class _PlainCall:
    """The recipe for a single call, which writes its result into a vector."""

    argument_types: tuple[types.Type, ...]
    records_path: bool

    def __repr__(self) -> str:
        return f"call {frame.describe(types.Tuple(self.argument_types))} {self.records_path}"

    def build(self, program: Program, function: Any) -> None:
        context, entry = program.context, program.entry
        words, _, y, _ = entry.function.args
        reader = frame.FrameReader(context, entry, words)
        leaves = [leaf for typ in self.argument_types for leaf in reader.leaves(typ)]
        args = [frame.array_data(entry, y, DOUBLE), frame.array_length(entry, y), *leaves]
        entry.call(program.export(self._body(program, function)), args)
        path = entry.gep(args[0], [WORD(PATH)])
        if self.records_path:
            paths.record(entry, path, is_shared=False)
        else:
            cgutils.memset(entry, path, WORD(paths.PATH_BYTES), 0)
        entry.ret_void()

    def _body(self, program: Program, function: Any) -> Any:
        context, callee = program.context, program.callee(function, self.argument_types)
        program.result_type = as_floats(callee.result_type, "function's result")
        leaf_types = frame.leaf_types(context, types.Tuple(self.argument_types))
        builder = symbols.define(program.module, "call", VOID, [DOUBLES, WORD, *leaf_types])
        builder.is_outermost = True
        trees, (vector, capacity, *rest) = Trees(context, builder), builder.function.args
        vector.add_attribute("noalias")
        leaves = iter(rest)
        args = [frame.assemble(context, builder, typ, leaves) for typ in self.argument_types]
        result = callee.call(context, builder, args)

        def put(index: int, integer: Any) -> None:
            builder.store(builder.uitofp(integer, DOUBLE), trees.at(vector, WORD(index)))

        layout = trees.layout(callee.result_type, result)
        header = WORD(LENGTHS + len(layout.lengths))
        size = builder.add(header, layout.size)
        put(SIZE, size)
        with builder.if_then(builder.icmp_signed("<=", size, capacity)):
            numbers = trees.at(vector, header)
            trees.write(callee.result_type, result, numbers)
            has_nan = cgutils.alloca_once_value(builder, cgutils.false_bit)
            with cgutils.for_range(builder, layout.size) as loop:
                number = builder.load(trees.at(numbers, loop.index))
                is_nan = builder.fcmp_unordered("uno", number, number)
                builder.store(builder.or_(builder.load(has_nan), is_nan), has_nan)
            put(HAS_NAN, builder.load(has_nan))
            for index, length in enumerate(layout.lengths):
                put(LENGTHS + index, length)
        builder.ret_void()
        return builder.function


class Executable:
    """The machine code of a function for some argument types, with its globals as they are now.

    `replay` calls the function in Python. A derivative has a `check`, which is given the arguments
    and the result of each call that takes a new path, and returns whether it confirmed them. If a
    derivative holds NaN, it is computed again by strong-zero code.
    """

    def __init__(
        self,
        function: Any,
        argument_types: Sequence[types.Type],
        replay: Callable[[Args], object],
        check: Callable[[Args, Any], bool] | None,
    ) -> None:
        self._function, self._replay, self._check = function, replay, check
        self._recipe = _PlainCall(tuple(argument_types), records_path=check is not None)
        self.is_current = fingerprint(function).is_current
        self.kernel = get_kernel(function, self._recipe)
        result_ranks = ranks(self.kernel.result_type)
        self.header_size = LENGTHS + sum(result_ranks)
        self.capacity = self.header_size + len(result_ranks)  # the last result's size
        self._pack = _packer(argument_types)
        # A checked result's size and header, and how to read one like it. Threads replace it whole.
        self._last: tuple[int, bytes, Any] = 0, b"", None

    def run(self, args: Args) -> Any:
        size, header, read = self._last
        vector = np.empty(size if read else self.capacity)
        status = self.kernel.run(self._pack(args), None, vector, None)
        found = vector[: self.header_size].tobytes()
        if status or (found != header and not self._is_other_checked_path(found, header)):
            return self._finish(args, self.kernel, status, vector)
        return read(vector)

    def _is_other_checked_path(self, found: bytes, header: bytes) -> bool:
        start, stop = _PATH_BYTES.start, _PATH_BYTES.stop
        is_alike = found[:start] == header[:start] and found[stop:] == header[stop:]
        return is_alike and not self.kernel.checked_paths.new_flags(
            paths.as_path(found[start:stop])
        )

    def _finish(self, args: Args, kernel: Kernel, status: int, vector: Array) -> Any:
        """Handle an exception, a NaN, a new path, or a result whose shape is not the last one's."""
        if status:
            raise kernel.exception(status, lambda: self._replay(copy.deepcopy(args)))
        header = vector[: self.header_size].tolist()
        size = self.capacity = int(header[SIZE])
        fits = size <= len(vector)
        needs_strong_zero = fits and header[HAS_NAN] and self._check is not None
        if not fits or (needs_strong_zero and kernel is self.kernel):
            kernel, vector = self._strong_zero_kernel if fits else kernel, np.empty(size)
            status = kernel.run(self._pack(args), None, vector, None)
            return self._finish(args, kernel, status, vector)
        read = _reader(kernel.result_type, map(int, header[LENGTHS:]), [self.header_size])
        result = read(vector if size == len(vector) else vector[:size].copy())
        found, checked = vector[: self.header_size].tobytes(), kernel.checked_paths
        if checked.new_flags(path := paths.as_path(found[_PATH_BYTES])):
            checked.add(path, not (self._check and is_enabled()) or self._check(args, result))
        if kernel is self.kernel and not needs_strong_zero and not checked.new_flags(path):
            self._last = size, found, read
        return result

    @cached_property
    def _strong_zero_kernel(self) -> Kernel:
        return get_kernel(self._function, self._recipe, strong_zero=True)


def _packer(argument_types: Sequence[types.Type]) -> Callable[[Args], bytes]:
    """Return `frame.pack`, or a faster equivalent for the usual types."""
    codes = {types.float64: "d", types.int64: "q", types.boolean: "q"}
    layout = ["Q" if isinstance(t, types.Array) else codes.get(t, "") for t in argument_types]
    if not all(layout):
        return frame.pack
    pack = struct.Struct("".join(layout)).pack
    if set(layout) == {"Q"}:
        return lambda args: pack(*map(id, args))
    converters: Any = [{"Q": id, "d": float, "q": int}[code] for code in layout]
    return lambda args: pack(*map(operator.call, converters, args))


def _reader(typ: types.Type, lengths: Iterator[int], position: list[int]) -> Callable[[Array], Any]:
    """Return a function that reads a tree from a vector, and advance `position` past the tree."""
    if isinstance(typ, types.BaseTuple):
        readers = [_reader(item, lengths, position) for item in typ]
        make = typ.instance_class._make if hasattr(typ, "instance_class") else tuple
        return lambda vector: make([read(vector) for read in readers])
    shape = tuple(next(lengths) for _ in range(ranks(typ)[0]))
    start, stop = position[0], position[0] + math.prod(shape)
    position[0] = stop
    if len(shape) > 1:
        return lambda vector: vector[start:stop].reshape(shape)
    return (lambda vector: vector[start:stop]) if shape else (lambda vector: vector.item(start))
