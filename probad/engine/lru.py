"""A bounded in-memory cache."""

from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class LRUCache(Generic[K, V]):
    """A least-recently-used cache. It has no lock: racing threads at worst make a value twice."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: dict[K, V] = {}

    def get(
        self, key: K, make: Callable[[], V], is_valid: Callable[[V], bool] = lambda _: True
    ) -> V:
        value = self._values.pop(key, None)
        if value is None or not is_valid(value):
            value = make()
        self._values[key] = value
        if len(self._values) > self._capacity:
            self._values.pop(next(iter(self._values.copy())), None)
        return value
