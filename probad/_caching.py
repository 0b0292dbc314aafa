"""A cached property that takes no lock."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class cached_property(functools.cached_property[T]):
    """Python's `cached_property` as it is from 3.12 on: racing threads at worst compute it twice.

    In 3.11 all instances share a lock, which a forked child can inherit held, and which can
    deadlock with the compiler's.
    """

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self.lock = contextlib.nullcontext()
