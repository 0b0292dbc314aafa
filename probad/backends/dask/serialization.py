"""Serializing a row function for Dask's workers."""

import hashlib
import pickle
from typing import Any

from probad._caching import cached_property
from probad.engine.fingerprint import fingerprint
from probad.engine.lru import LRUCache
from probad.engine.snapshot import dumps
from probad.errors import ProbadError

_REMEDY = (
    "Workers need the same versions of Python, of probad and of your own modules. Restart them "
    "after a change, or send a module with each call: cloudpickle.register_pickle_by_value(module)."
)

# A worker caches each function, since some compiled code is looked up by the function's identity.
_loaded: LRUCache[bytes, Any] = LRUCache(64)


class SerializedFunction:
    """A function that is pickled only if it leaves the process, and then only once."""

    def __init__(self, function: Any) -> None:
        self._function, self._source = function, fingerprint(function)

    def require_current(self) -> None:
        self._source.require_current()

    def load(self) -> Any:
        return self._function

    def __reduce__(self) -> tuple[Any, ...]:
        return _PickledFunction, self._pickled

    @cached_property
    def _pickled(self) -> tuple[str, bytes, str | None]:
        content = dumps(self._function)
        # A copy differs from the original in harmless ways, such as the strides of an array.
        copy = fingerprint(pickle.loads(content))
        name = getattr(self._function, "__name__", "the function")
        return name, content, copy.digest if copy.outlives_process else None


class _PickledFunction:
    """A function as bytes, which the scheduler can forward without the user's modules."""

    def __init__(self, name: str, content: bytes, digest: str | None) -> None:
        self._name, self._content, self._digest = name, content, digest

    def load(self) -> Any:
        try:
            key = hashlib.sha256(self._content).digest()
            function = _loaded.get(key, lambda: pickle.loads(self._content))
        except (ImportError, AttributeError) as error:
            message = f"A Dask worker cannot load {self._name}: {error}. {_REMEDY}"
            raise ProbadError(message) from None
        # A class or an overloaded function is pickled by name, and the worker's may differ.
        if self._digest not in (None, fingerprint(function).digest):
            raise ProbadError(
                f"On a Dask worker, {self._name} or a function or constant that it uses is not "
                f"what it is here, so it would give other numbers. {_REMEDY}"
            )
        return function
