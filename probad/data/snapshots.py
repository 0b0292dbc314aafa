"""Keeping a bound model's arrays as they were: by a copy, or else by noticing a change."""

import functools
import hashlib
import math
import mmap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probad.backends.cuda.arrays import UserDeviceArray
from probad.errors import DataError

# The bytes in the largest array that is copied. A result checks its arrays only when it is asked
# for a profile or the like, but a `LogDensity` would have to at every call.
LIMIT_FOR_RESULTS = 4 << 20
LIMIT_FOR_LOG_DENSITIES = 1 << 30

_BLOCK_WORDS = 2048  # each block of the data gives one word of its checksum
_CHUNK_BYTES = 1 << 19  # the most that is made contiguous at once


class Snapshots:
    """The keeper of one data set's arrays. It copies those of up to `limit` bytes in memory."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._in_place: list[tuple[str, Any, bytes | None]] = []

    def keep(self, value: Any, label: str) -> Any:
        """Return a copy of an array or a tuple of them, or the same one with its checksum noted."""
        if isinstance(value, tuple):
            items = (self.keep(item, label) for item in value)
            return getattr(type(value), "_make", tuple)(items)
        if isinstance(value, UserDeviceArray):
            if value.size * value.dtype.itemsize <= self._limit:
                return value._gathered()
            self._in_place.append((label, value, _checksum(value._summaries)))  # from its checks
        elif isinstance(value, np.ndarray):
            if value.nbytes <= self._limit and not _is_mapped(value):
                return value.copy()
            self._in_place.append((label, value, _checksum(value)))
        return value

    def require_unchanged(self) -> None:
        for label, array, checksum in self._in_place:
            if _checksum(array) != checksum:
                raise DataError(
                    f"{label} has been modified since it was passed to probad, which reads a "
                    "memory map or a large array in place. Run the model on the data "
                    "again. To edit such an array and still use the result, pass a copy of it."
                )

    def __getstate__(self) -> tuple[int, list[tuple[str, Any, bool]]]:
        """Record only whether each array has changed, since a pickle may give it another layout."""
        arrays = self._in_place
        return self._limit, [(label, a, _checksum(a) == checksum) for label, a, checksum in arrays]

    def __setstate__(self, state: tuple[int, list[tuple[str, Any, bool]]]) -> None:
        self._limit, arrays = state
        self._in_place = [(label, a, _checksum(a) if same else None) for label, a, same in arrays]


def _is_mapped(array: NDArray[Any]) -> bool:
    owner: Any = array
    while owner is not None and not isinstance(owner, mmap.mmap):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner is not None


def _checksum(array: Any) -> bytes:
    """Hash a weighted sum of the words in each block, which is several times faster than a CRC."""
    if isinstance(array, UserDeviceArray):
        array = array._current_summaries()
    digest = hashlib.sha256(repr((array.shape, array.dtype)).encode())
    array = np.atleast_1d(array).transpose(np.argsort(np.abs(array.strides or [0]))[::-1])
    # Changes to the top bit alone cancel in pairs, so a float's sign must not be that bit.
    words = np.dtype(">u8" if array.dtype.kind == "f" else "<u8")
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    size = _CHUNK_BYTES // array.itemsize
    for chunk in np.nditer(array, flags, order="C", buffersize=size):
        raw = np.ascontiguousarray(chunk).view(np.uint8)
        end = raw.size - raw.size % (8 * _BLOCK_WORDS)
        blocks = raw[:end].view(words).reshape(-1, _BLOCK_WORDS)
        digest.update(np.einsum("ij,j->i", blocks, _odd_weights()).tobytes() + raw[end:].tobytes())
    return digest.digest()


@functools.cache
def _odd_weights() -> NDArray[np.uint64]:
    return np.frombuffer(hashlib.shake_128().digest(8 * _BLOCK_WORDS), np.uint64) | np.uint64(1)


def rows_checksum(columns: Sequence[NDArray[Any]]) -> int:
    """Return a checksum of some rows that depends on what each holds, and not on their order."""
    return sum(int(hashes.sum()) for hashes in row_hashes(columns)) % 2**64


def row_hashes(columns: Sequence[NDArray[Any]]) -> Iterator[NDArray[np.uint64]]:
    """Yield a hash of each row's numbers, whatever their type, for consecutive blocks of rows."""
    step = _CHUNK_BYTES // 8 // max(math.prod(each.shape[1:]) or 1 for each in columns) + 1
    for start in range(0, len(columns[0]), step):
        hashes = np.zeros(min(step, len(columns[0]) - start), np.uint64)
        for column in columns:
            part = np.add(column[start : start + step], 0.0, dtype=np.float64, order="C")  # -0 is 0
            words = part.view(np.uint64).reshape(len(hashes), -1)
            weights = np.resize(_odd_weights(), words.shape[1])
            hashes += np.einsum("ij,j->i", words ^ (words >> np.uint64(32)), weights)
            hashes ^= hashes >> np.uint64(29)  # a sum would not see how the columns pair up
            hashes *= _odd_weights()[-1]
        yield hashes ^ (hashes >> np.uint64(32))
