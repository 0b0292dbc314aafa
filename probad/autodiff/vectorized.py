"""`@vectorize`: a function of scalars, and its derivatives, called on arrays."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numba.core import types

from probad.autodiff.arguments import as_constant, as_variable
from probad.backends.arguments import Argument, Column, Constant, Variable, VariableColumn
from probad.backends.cpu_map import RowMap
from probad.special._elementwise import Elementwise


class Vectorized(Elementwise):
    """Results are float64. Integer arguments stay integers unless they are differentiated."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        for parameter in self.signature.parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"vectorize needs named arguments, not {parameter}.")

    def gradient(self, **chosen: bool) -> Callable[..., Any]:
        """A function that gives the partial derivatives in the chosen arguments, on a last axis.

        They come in the order of the function's arguments: `f.gradient(a=True, b=True)(x, 1, 2)`.
        """
        return self._derivative(chosen, order=1)

    def hessian(self, **chosen: bool) -> Callable[..., Any]:
        """Like `gradient`, with two last axes of second derivatives."""
        return self._derivative(chosen, order=2)

    def _derivative(self, chosen: dict[str, bool], order: int) -> Callable[..., Any]:
        names = list(self.signature.parameters)
        if unknown := [name for name in chosen if name not in names]:
            raise TypeError(f"{unknown[0]!r} is not among the arguments: {', '.join(names)}.")
        active = {name for name, is_chosen in chosen.items() if is_chosen}
        if not active:
            raise TypeError(f"Choose the arguments to differentiate in, as in {names[-1]}=True.")

        @functools.wraps(self.kernel, updated=())
        def derivative(*args: Any, **kwargs: Any) -> Any:
            bound = self.signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return self._map(tuple(bound.arguments.values()), active, order)

        return derivative

    def _broadcast(self, *args: Any) -> Any:
        return self._map(args, (), 0)

    def _map(self, args: tuple[Any, ...], active: Collection[str], order: int) -> Any:
        values = {
            name: self._read(arg, f"Argument {name}", name in active)
            for name, arg in zip(self.signature.parameters, args, strict=True)
        }
        shape = np.broadcast_shapes(*map(np.shape, values.values()))
        arguments = [_argument(value, shape, name in active) for name, value in values.items()]
        theta = [
            0.0 if np.ndim(value) else value for name, value in values.items() if name in active
        ]
        results = RowMap(self.kernel, arguments).at(np.array(theta, dtype=np.float64), order)
        return results.reshape(shape + results.shape[1:])[()]

    def _read(self, value: Any, label: str, is_active: bool) -> Any:
        value = list(value) if isinstance(value, tuple) else value  # as in NumPy, an array
        return (as_variable if is_active else as_constant)(value, label)

    def _scalar_type(self, given: types.Type) -> types.Type:
        if isinstance(given, types.Integer):
            return types.int64
        return given if given == types.boolean else types.float64

    def _function_type(self, typing_context: Any) -> types.Type:
        try:  # probad's own target compiles plain functions, with their globals as they are now
            return typing_context.resolve_value_type(self.kernel)
        except ValueError:
            return super()._function_type(typing_context)


def _argument(value: Any, shape: tuple[int, ...], is_active: bool) -> Argument:
    if not np.ndim(value):
        return Variable() if is_active else Constant(value)
    column = np.broadcast_to(value, shape).reshape(-1)
    return VariableColumn(column) if is_active else Column(column)


def vectorize(function: Callable[..., Any] | None = None, *, device: str = "cpu") -> Any:
    """Let a function that is written on scalars broadcast over arrays, as a NumPy ufunc does.

    The result has `gradient` and `hessian`, and can be called from compiled code too.
    """
    if device != "cpu":
        raise ValueError(f"device must be 'cpu', not {device!r}.")
    return Vectorized if function is None else Vectorized(function)
