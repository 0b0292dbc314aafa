"""A user's array on a GPU, with as much of NumPy's interface as the checks of data need."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from probad.backends.cuda import tasks
from probad.backends.cuda.arrays import DeviceArray
from probad.backends.cuda.driver import OWN_STREAM
from probad.backends.cuda.launcher import Launcher

_SUMMARISING_THREADS = 1 << 15


class UserDeviceArray(DeviceArray, NDArrayOperatorsMixin):
    """A device array that reduces and selects rows on the GPU, and does the rest on a host copy."""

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

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "UserDeviceArray":
        return self if self.dtype == dtype and not copy else self._gathered(dtype)

    def min(self, initial: float = np.inf) -> float:
        return self._summaries[0].min(initial=initial)

    def max(self, initial: float = -np.inf) -> float:
        return self._summaries[1].max(initial=initial)

    def sum(self, dtype: DTypeLike = float) -> float:
        return self._summaries[2].sum(dtype=dtype)

    def _rows(self, rows: range) -> "UserDeviceArray":
        step, *strides = self.strides
        return replace(
            self,
            _address=self._address + rows.start * step,
            shape=(len(rows), *self.shape[1:]),
            strides=(rows.step * step, *strides),
        )

    @functools.cached_property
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
