"""A method of a family: a kernel on a tuple of numbers, called with SciPy's arguments."""

import functools
import inspect
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from numba import TypingError, types

from probad.backends.arguments import Column, Constant
from probad.backends.cpu.rows import CpuRowMap
from probad.distributions._core.parameters import FamilyParameter, as_floats
from probad.special._core.elementwise import Elementwise, Inlined

# The items of a kernel's tuple: parameters, and constants such as truncation limits.
Entries = tuple[FamilyParameter | float, ...]


def signature_of(parameters: Iterable[FamilyParameter]) -> inspect.Signature:
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    arguments = [
        inspect.Parameter(p.name, kind, default=empty if p.default is None else p.default)
        for p in parameters
    ]
    # In a mixture, a shape without a default follows another component's scale.
    return inspect.Signature(arguments, __validate_parameters__=False)


def size_of(entries: Entries) -> int:
    return sum(getattr(entry, "length", None) or 1 for entry in entries)


def flatten(entries: Entries, values: Iterable[Any]) -> list[Any]:
    """Return a kernel's tuple as a list. `values` has one item for each parameter or fraction."""
    values = iter(values)
    return [
        next(values) if isinstance(entry, FamilyParameter) else entry
        for entry in entries
        for _ in range(getattr(entry, "length", None) or 1)
    ]


def as_arrays(parameter: FamilyParameter, value: Any) -> list[np.ndarray]:
    """Convert a parameter's value to one float array, or to one for each mixture fraction."""
    array = as_floats(parameter.name, value)
    if parameter.length is None:
        return [array]
    if array.shape[-1:] != (parameter.length,):
        raise ValueError(
            f"{parameter.name} needs {parameter.length} entries on its last axis, "
            f"but has the shape {array.shape}."
        )
    return list(np.moveaxis(array, -1, 0))


class Method(Elementwise):
    """The function `kernel(p, *at)`, called with the evaluation point and then the parameters."""

    def __init__(self, name: str, kernel: Inlined, at: Sequence[str], entries: Entries) -> None:
        self.__name__ = self.__qualname__ = name
        self._inlined, self._at, self._entries = kernel, tuple(at), entries
        declared = [*map(FamilyParameter, at), *entries]
        self._parameters = {p.name: p for p in declared if isinstance(p, FamilyParameter)}
        self.signature = self.__signature__ = signature_of(self._parameters.values())
        self._size = size_of(entries)

    def __probad_source__(self) -> object:
        entries = [e if isinstance(e, float) else astuple(e) for e in self._entries]
        return self._inlined, self._at, *entries

    def flat(self) -> "Method":
        """Return this method with an argument for every number, so that none is compiled in."""
        return _flat(self.__name__, self._inlined, self._at, self._size)

    def _broadcast(self, *args: Any) -> Any:
        given = zip(self._parameters.values(), args, strict=True)
        arrays = [array for each in given for array in as_arrays(*each)]
        at, numbers = arrays[: len(self._at)], flatten(self._entries, arrays[len(self._at) :])
        shape = np.broadcast_shapes(*(array.shape for array in arrays))

        def column(value: Any) -> Column:
            return Column(np.ascontiguousarray(np.broadcast_to(value, shape)).reshape(-1))

        # Only two kernels are ever compiled: for scalar parameters, and for arrays of them.
        are_scalars = not any(map(np.ndim, numbers))
        rest = [Constant(float(value)) if are_scalars else column(value) for value in numbers]
        rows = CpuRowMap(self.flat(), [*map(column, at), *rest])
        return rows.at(np.empty(0), order=0).reshape(shape)[()]

    def _operand_types(self, name: str, given: types.Type) -> list[types.Type]:
        length = self._parameters[name].length
        if length is None:
            return super()._operand_types(name, given)
        is_vector = isinstance(given, types.Array) and given.ndim == 1
        if not is_vector and not isinstance(given, types.UniTuple | types.List):
            raise TypingError(
                f"{self.__name__}(): {name} must be a 1-D array or a tuple of floats, not {given}"
            )
        return [types.float64] * length

    def _operands(self, context: Any, builder: Any, name: str, given: Any, value: Any) -> list[Any]:
        length = self._parameters[name].length
        if length is None:
            return [value]
        signature = types.float64(given, types.intp, types.intp)
        numbers = [context.get_constant(types.intp, count) for count in range(length + 1)]
        return [
            context.compile_internal(builder, _fraction, signature, [value, index, numbers[-1]])
            for index in numbers[:-1]
        ]

    def _scalar_signature(self, typing_context: Any, scalars: list[types.Type]) -> Any:
        self._kernel_signature(typing_context)
        return types.float64(*scalars)

    def _kernel_signature(self, typing_context: Any) -> Any:
        arguments = [types.UniTuple(types.float64, self._size), *[types.float64] * len(self._at)]
        return super()._scalar_signature(typing_context, arguments)

    def _call_scalar(self, context: Any, builder: Any, scalar_signature: Any, args: Any) -> Any:
        signature, count = self._kernel_signature(context.typing_context), len(self._at)
        numbers = [
            context.get_constant(types.float64, number) if isinstance(number, float) else number
            for number in flatten(self._entries, args[count:])
        ]
        packed = zip(signature.args, (numbers, args[:count]), strict=True)
        tuples = [context.make_tuple(builder, *each) for each in packed]
        return super()._call_scalar(context, builder, signature, tuples)


@functools.lru_cache(maxsize=1024)
def _flat(name: str, kernel: Inlined, at: tuple[str, ...], size: int) -> Method:
    return Method(name, kernel, at, tuple(FamilyParameter(f"p{index}") for index in range(size)))


def _fraction(fractions: Any, index: int, length: int) -> float:
    if len(fractions) != length:
        raise ValueError("fractions needs one entry for each component of the mixture")
    return fractions[index]
