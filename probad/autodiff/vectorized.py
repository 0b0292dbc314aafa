"""`@vectorize`: a function of scalars, and its derivatives, called on arrays."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numba import types

from probad._typing import Args, Array
from probad.autodiff.arguments import as_constant, as_variable
from probad.backends.arguments import Argument, Column, Constant, Variable, VariableColumn
from probad.backends.cpu.rows import CpuRowMap
from probad.backends.cuda.arrays import UserDeviceArray, is_on_gpu, stream_handle
from probad.backends.cuda.driver import OWN_STREAM
from probad.backends.cuda.rows import GpuRowMap, gpu_of
from probad.backends.hardware import CPU, Hardware
from probad.special._core.elementwise import Elementwise


class Vectorized(Elementwise):
    """A broadcasting function with float64 results. Integers that are not active stay integers."""

    def __init__(
        self, function: Callable[..., Any], hardware: Hardware = CPU, stream: Any = None
    ) -> None:
        super().__init__(function)
        self._hardware, self._stream = hardware, stream
        for parameter in self.signature.parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"vectorize needs named arguments, not {parameter}.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._map(args, kwargs, (), 0)

    def __probad_rewrap__(self, change: Callable[[Any], Any]) -> "Vectorized":
        """Return the same wrapper around `change` of its function."""
        return Vectorized(change(self.kernel), self._hardware, self._stream)

    def gradient(self, **chosen: bool) -> Callable[..., Any]:
        """Return a function that gives the partials in the chosen arguments, on a last axis.

        They come in the order of the function's arguments: `f.gradient(a=True, b=True)(x, 1, 2)`.
        """
        return self._derivative(chosen, order=1)

    def hessian(self, **chosen: bool) -> Callable[..., Any]:
        """Return a function like that of `gradient`, with two last axes of second derivatives."""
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
            return self._map(args, kwargs, active, order)

        return derivative

    def _map(self, args: Args, kwargs: dict[str, Any], active: Collection[str], order: int) -> Any:
        stream = None if "stream" in self.signature.parameters else kwargs.pop("stream", None)
        stream = _handle(self._stream if stream is None else stream, self._hardware)
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        values = {
            name: self._read(arg, f"Argument {name}", name in active, stream)
            for name, arg in bound.arguments.items()
        }
        shape = np.broadcast_shapes(*map(np.shape, values.values()))
        chosen = [value for name, value in values.items() if name in active]
        theta = np.array([0.0 if np.ndim(value) else value for value in chosen], dtype=np.float64)
        if self._hardware.is_gpu:
            return self._map_on_gpu(values, shape, active, theta, order, stream)
        columns = {
            name: np.broadcast_to(value, shape).reshape(-1) if np.ndim(value) else value
            for name, value in values.items()
        }
        results = CpuRowMap(self.kernel, _arguments(columns, active)).at(theta, order)
        return results.reshape(shape + results.shape[1:])[()]

    def _map_on_gpu(
        self,
        values: dict[str, Any],
        shape: tuple[int, ...],
        active: Collection[str],
        theta: Array,
        order: int,
        stream: int | None,
    ) -> Any:
        """Run on the GPU. The result stays on the device if any argument was there."""
        gpu, columns = gpu_of(list(values.values())), dict(values)
        stream = OWN_STREAM if stream is None else stream
        for name, value in values.items():
            if np.ndim(value):
                is_on_device = isinstance(value, UserDeviceArray)
                array = value if is_on_device else UserDeviceArray._copy_of(gpu, value)
                dtype = np.float64 if name in active else array.dtype
                columns[name] = array._flattened(shape, dtype, stream)
        rows = GpuRowMap(self.kernel, _arguments(columns, active))
        rows.stream = stream
        results: Any = rows.at(theta, order)
        results = results._reshaped(shape + results.shape[1:])
        stays_on_gpu = any(isinstance(value, UserDeviceArray) for value in values.values())
        return results if stays_on_gpu else np.asarray(results)[()]

    def _read(self, value: Any, label: str, is_active: bool, stream: int | None) -> Any:
        if self._hardware.is_gpu and is_on_gpu(value):
            value = UserDeviceArray._in_place(value, label, stream)
            if value.ndim and not (is_active and value.dtype.kind == "c"):
                return value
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


def _arguments(values: dict[str, Any], active: Collection[str]) -> list[Argument]:
    def argument(value: Any, is_active: bool) -> Argument:
        if np.ndim(value):
            return VariableColumn(value) if is_active else Column(value)
        return Variable() if is_active else Constant(value)

    return [argument(value, name in active) for name, value in values.items()]


def _handle(stream: Any, hardware: Hardware) -> int | None:
    if stream is not None and not hardware.is_gpu:
        raise TypeError('stream is only for a function with @vectorize(device="cuda").')
    return None if stream is None else stream_handle(stream)


def vectorize(
    function: Callable[..., Any] | None = None, *, device: str = "cpu", stream: Any = None
) -> Any:
    """Make a function of scalars broadcast over arrays, as a NumPy ufunc does.

    The result has `gradient` and `hessian`, and can be called from compiled code too.

    With `device="cuda"` it runs on a GPU, and reads arrays that are there in place. The work is
    queued on `stream`, which each call can also take, and has ended when the call returns.
    """
    hardware = Hardware(device)
    _handle(stream, hardware)
    decorate = functools.partial(Vectorized, hardware=hardware, stream=stream)
    return decorate if function is None else decorate(function)
