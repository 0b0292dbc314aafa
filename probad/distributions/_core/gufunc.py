"""Generalised ufuncs: functions of vectors and matrices that broadcast over leading axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import TypingError, types

from probad._caching import cached_property
from probad.backends.arguments import Column, Constant
from probad.backends.cpu.rows import CpuRowMap
from probad.distributions._core.parameters import as_floats
from probad.distributions._core.sample import Floats
from probad.special._core.elementwise import Inlined, overloaded

Function = Callable[..., Any]

_KINDS = ("a number", "a vector", "a matrix")
_NO_ROWS = -1


class NdimDispatcher:
    """A function whose implementation depends on the number of axes of its arguments.

    `choose` takes each argument's `ndim`, or None for None, and returns the implementation or
    raises ValueError. Lists and tuples are converted to arrays. It works in compiled code too.
    """

    def __init__(self, choose: Callable[..., Function]) -> None:
        self._choose = choose

    def __call__(self, *args: Any) -> Any:
        arrays = [None if arg is None else as_floats("Each argument", arg) for arg in args]
        return self._choose(*(None if a is None else a.ndim for a in arrays))(*arrays)

    def __probad_source__(self) -> object:
        return self._choose

    @cached_property
    def _numba_type_(self) -> types.Function:
        def for_types(*given: types.Type) -> Function:
            try:
                function = Inlined(self._choose(*map(_axes_of, given)))
            except ValueError as error:
                raise TypingError(str(error)) from None
            if not any(map(_is_sequence, given)):
                return function.function
            arrays = _each([_to_array if _is_sequence(each) else _identity for each in given])
            return lambda *args: function(*arrays(args, 0))

        return overloaded(self._choose, for_types)


class GUFunc(NdimDispatcher):
    """Apply `kernel` to each row of its arguments. `axes` gives each one's number of core axes.

    All core axes have the same length. In compiled code there can be only one leading axis.
    """

    def __init__(self, owner: str, kernel: Function, **axes: int) -> None:
        super().__init__(self._loop)
        self.owner, self.kernel, self.axes = owner, kernel, axes

    def __probad_source__(self) -> object:
        return self.kernel, *self.axes.items()

    def __call__(self, *args: Any) -> Any:
        arrays = {name: as_floats(name, arg) for name, arg in zip(self.axes, args, strict=True)}
        shape = self.leading_shape(arrays)
        arguments = [self.as_rows(name, array, shape) for name, array in arrays.items()]
        values = CpuRowMap(self.kernel, arguments).at(np.empty(0), order=0)
        return values.reshape(shape)[()]

    def as_rows(self, name: str, array: Floats, shape: tuple[int, ...]) -> Column | Constant:
        """Convert an array to an argument of the kernel, broadcast to the given leading shape."""
        core = array.shape[array.ndim - self.axes[name] :]
        if core == array.shape and name != next(iter(self.axes)):
            return Constant(np.ascontiguousarray(array) if core else float(array))
        rows = np.broadcast_to(array, shape + core).reshape(math.prod(shape), *core)
        return Column(np.ascontiguousarray(rows))

    def leading_shape(self, arrays: dict[str, Floats]) -> tuple[int, ...]:
        """Check some arguments' core axes, and return the broadcast shape of the others."""
        leading, lengths = [], set[int]()
        for name, array in arrays.items():
            self._require_axes(name, array.ndim, math.inf)
            leading.append(array.shape[: array.ndim - self.axes[name]])
            lengths.update(array.shape[len(leading[-1]) :])
        shapes = ", ".join(f"{name} has the shape {array.shape}" for name, array in arrays.items())
        if len(lengths) > 1:
            raise ValueError(f"{self.owner}: {shapes}, so their last axes do not agree.")
        try:
            return np.broadcast_shapes(*leading)
        except ValueError:
            raise ValueError(f"{self.owner}: {shapes}, so their rows do not broadcast.") from None

    def _require_axes(self, name: str, given: int | None, most_extra: float) -> None:
        if given is None or not 0 <= given - self.axes[name] <= most_extra:
            found = "is None" if given is None else f"has {given} axes"
            raise ValueError(
                f"{self.owner}: {name} must be {_KINDS[self.axes[name]]}, "
                f"or an array with one in each row, but it {found}."
            )

    def _loop(self, *given: int | None) -> Function:
        for name, count in zip(self.axes, given, strict=True):
            self._require_axes(name, count, 1)
        has_rows = [count != core for count, core in zip(given, self.axes.values(), strict=True)]
        if not any(has_rows):
            return self.kernel
        kernel, message = Inlined(self.kernel), f"{self.owner}: the numbers of rows differ"
        lengths = _each([_length if each else _no_length for each in has_rows])
        row = _each([_row if each else _identity for each in has_rows])

        def loop(*args: Any) -> Floats:
            count = 1
            for length in lengths(args, 0):
                if length != _NO_ROWS and length != 1:
                    if count != 1 and count != length:
                        raise ValueError(message)
                    count = length
            values = np.empty(count)
            for index in range(count):
                values[index] = kernel(*row(args, index))
            return values

        return loop


def _is_sequence(given: types.Type) -> bool:
    return isinstance(given, types.BaseTuple | types.List)


def _axes_of(given: types.Type) -> int | None:
    if isinstance(given, types.NoneType):
        return None
    if _is_sequence(given):
        return 1 + (_axes_of(given.dtype if isinstance(given, types.List) else given[0]) or 0)
    if not isinstance(getattr(given, "dtype", given), types.Integer | types.Float | types.Boolean):
        raise ValueError(f"Each argument must be a real number or an array, not {given}.")
    return getattr(given, "ndim", 0)


def _each(functions: Sequence[Inlined]) -> Inlined:
    """Apply one function to each item of a tuple. Numba cannot loop over items of mixed types."""
    first = functions[0]
    if len(functions) == 1:
        return Inlined(lambda args, index: (first(args[0], index),))
    rest = _each(functions[1:])
    return Inlined(lambda args, index: (first(args[0], index),) + rest(args[1:], index))  # noqa: RUF005


_identity = Inlined(lambda value, index: value)
_to_array = Inlined(lambda value, index: np.array(value))
_row = Inlined(lambda rows, index: rows[index if len(rows) > 1 else 0])
_length = Inlined(lambda rows, index: len(rows))
_no_length = Inlined(lambda value, index: int(_NO_ROWS))
