"""Arrays in a GPU's memory, allocated by probad or by another library."""

import math
import numbers
import struct
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from probad._caching import cached_property
from probad.backends.cuda import driver, tasks
from probad.backends.cuda.driver import OWN_STREAM, DriverError, Gpu, Memory
from probad.backends.cuda.launcher import Launcher
from probad.errors import DataError

_READABLE = "?bBhHiIlLqQfdFD"  # NumPy's codes for the types that kernels can read
_SUMMARISING_THREADS = 1 << 15


@dataclass(frozen=True, eq=False, repr=False)
class DeviceArray:
    """An array on a GPU. CuPy, PyTorch and Numba use it in place; `np.asarray` downloads it."""

    _gpu: Gpu
    _address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    _owner: object

    @classmethod
    def _empty(cls, gpu: Gpu, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Self:
        dtype = np.dtype(dtype)
        memory = Memory(gpu, math.prod(shape) * dtype.itemsize)
        return cls(gpu, memory.address, shape, _c_strides(shape, dtype), dtype, memory)

    @classmethod
    def _copy_of(cls, gpu: Gpu, array: NDArray[Any]) -> Self:
        is_dense = array.flags.c_contiguous or array.flags.f_contiguous
        array = array if is_dense else np.ascontiguousarray(array)
        copy = cls._empty(gpu, array.shape, array.dtype)
        gpu.upload(copy._address, array, OWN_STREAM)
        return replace(copy, strides=array.strides)

    @classmethod
    def _in_place(cls, given: Any, label: str, stream: int | None = None) -> Self:
        """Wrap another library's array, after waiting for its work on any stream but `stream`."""
        interface = given.__cuda_array_interface__
        shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
        if dtype.char not in _READABLE or not dtype.isnative:
            raise DataError(f"{label} holds {dtype} on the GPU. Convert it to float32 or float64.")
        if interface.get("mask") is not None:
            raise DataError(f"{label} has a mask on the GPU. Fill in or drop its masked entries.")
        address = interface["data"][0] or 0
        strides = tuple(map(int, interface.get("strides") or _c_strides(shape, dtype)))
        if any(each % dtype.itemsize for each in (address, *strides)):
            raise DataError(f"{label} is not aligned on the GPU. Pass a contiguous copy.")
        try:
            gpu = driver.gpu_holding(address) if math.prod(shape) else driver.current_gpu()
        except DriverError as error:
            raise DataError(f"{label} claims to be on a GPU, but is not. {error}") from None
        stream = stream if shape else None  # a single number is read from the host
        with gpu as call:
            if "stream" not in interface and stream is None:  # any stream may be writing it
                call("cuCtxSynchronize")
            elif interface.get("stream") not in (None, stream):
                call("cuStreamSynchronize", interface["stream"])
        return cls(gpu, address, shape, strides, dtype, given)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def flags(self) -> Any:
        axes = zip(self.shape, self.strides, _c_strides(self.shape, self.dtype), strict=True)
        is_in_order = all(length == 1 or stride == usual for length, stride, usual in axes)
        return SimpleNamespace(aligned=True, c_contiguous=is_in_order or not self.size)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "strides": None if self.flags.c_contiguous else self.strides,
            "typestr": self.dtype.str,
            "data": (self._address, False),
            "stream": None,  # the work that made it has ended
        }

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("An array on a GPU must be copied to be read on the host.")
        source = self if self.flags.c_contiguous else self._gathered()
        array = self._gpu.download(source._address, np.empty(self.shape, self.dtype), OWN_STREAM)
        return np.asarray(array, dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on the {self._gpu.name}>"

    def _gathered(
        self,
        dtype: DTypeLike | None = None,
        rows: NDArray[np.intp] | None = None,
        stream: int = OWN_STREAM,
    ) -> Self:
        """Return a copy in C order, of all rows or of some that are known to exist."""
        shape = self.shape if rows is None else (len(rows), *self.shape[1:])
        copy = self._empty(self._gpu, shape, dtype or self.dtype)
        steps = [stride // self.dtype.itemsize for stride in self.strides]
        layout = np.concatenate([shape, steps, *([] if rows is None else [rows])], dtype=np.int64)
        args = copy._pointer, self._pointer, copy.size, self.ndim, int(rows is not None)
        tasks.run(Launcher(self._gpu, stream), tasks.gather, copy.size, layout, *args)
        return copy

    @property
    def _pointer(self) -> tasks.Pointer:
        return self._address, np.uint8 if self.dtype == bool else self.dtype

    def _reshaped(self, shape: tuple[int, ...]) -> Self:
        """Reshape an array that is in C order."""
        return replace(self, shape=shape, strides=_c_strides(shape, self.dtype))

    def _flattened(self, shape: tuple[int, ...], dtype: DTypeLike, stream: int) -> Self:
        """Broadcast to a shape and flatten, without a copy if possible."""
        own = (0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True))
        view = replace(self, shape=shape, strides=(*[0] * (len(shape) - self.ndim), *own))
        if dtype != self.dtype or not (view.flags.c_contiguous or len(shape) == 1):
            view = view._gathered(dtype, stream=stream)
        return view if len(shape) == 1 else view._reshaped((view.size,))


class UserDeviceArray(DeviceArray, NDArrayOperatorsMixin):
    """A user's array, with as much of NumPy's interface as the checks of data need.

    It reduces and selects rows on the GPU, and does the rest on a host copy.
    """

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            row = range(len(self))[key]
            return self[row : row + 1][0]
        if isinstance(key, slice):
            return np.asarray(self._rows(range(len(self))[key]))
        if isinstance(key, tuple) and repr(key) == repr(np.s_[:, 0]) and self.shape[1:] == (1,):
            return replace(self, shape=self.shape[:1], strides=self.strides[:1])
        is_rows = isinstance(key, np.ndarray) and key.ndim == 1 and key.dtype.kind == "i"
        if is_rows and ((key >= 0) & (key < len(self))).all():
            return np.asarray(self._gathered(rows=key))
        return np.asarray(self)[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def reshape(self, *shape: Any) -> Any:
        is_column = shape == (-1,) and self.shape[1:] == (1,)
        return self[:, 0] if is_column else np.asarray(self).reshape(*shape)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Self:
        return self if self.dtype == dtype and not copy else self._gathered(dtype)

    def min(self, initial: float = np.inf) -> float:
        return self._summaries[0].min(initial=initial)

    def max(self, initial: float = -np.inf) -> float:
        return self._summaries[1].max(initial=initial)

    def sum(self, dtype: DTypeLike = float) -> float:
        return self._summaries[2].sum(dtype=dtype)

    def _current_summaries(self) -> NDArray[np.float64]:
        """Return `_summaries` anew, once the work that may be writing the array has ended."""
        with self._gpu as call:
            call("cuCtxSynchronize")
        return replace(self)._summaries

    def _rows(self, rows: range) -> Self:
        step, *strides = self.strides
        return replace(
            self,
            _address=self._address + rows.start * step,
            shape=(len(rows), *self.shape[1:]),
            strides=(rows.step * step, *strides),
        )

    @cached_property
    def _summaries(self) -> NDArray[np.float64]:
        """The minima, maxima and sums of parts of the array, as floats."""
        order = np.argsort(self.strides)[::-1]  # the order of the entries does not matter
        shape, strides = (tuple(each[k] for k in order) for each in (self.shape, self.strides))
        flat = replace(self, shape=shape, strides=strides)._flattened(shape, self.dtype, OWN_STREAM)
        threads = min(self.size, _SUMMARISING_THREADS)
        args = (None, float), flat._pointer, flat.size, flat.strides[0] // self.dtype.itemsize
        launcher = Launcher(self._gpu)
        found = tasks.run(launcher, tasks.summarise, threads, np.zeros(0), *args, size=3 * threads)
        return found.reshape(3, threads)


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__cuda_array_interface__")


def words(value: Any) -> list[int]:
    """Encode a value as the 8-byte parameters of a kernel."""
    if isinstance(value, DeviceArray):
        return [value._address, *value.shape, *value.strides]
    if isinstance(value, tuple):
        return [word for item in value for word in words(item)]
    if isinstance(value, complex | np.complexfloating):
        return words((value.real, value.imag))
    if isinstance(value, float | np.floating):
        return list(struct.unpack("q", struct.pack("d", value)))
    return [] if value is None else [int(value)]


def stream_handle(stream: Any) -> int:
    """Return the handle of a stream of CuPy, PyTorch, Numba or cuda.core, or check a handle."""
    handle = getattr(stream, "__cuda_stream__", None)
    if handle is not None:
        return int((handle() if callable(handle) else handle)[1])
    for name in ("ptr", "cuda_stream", "handle"):
        stream = getattr(stream, name, stream)
    if isinstance(stream, bool) or not isinstance(stream, numbers.Integral) or stream < 0:
        raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}.")
    return int(stream)


def _c_strides(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    return tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
