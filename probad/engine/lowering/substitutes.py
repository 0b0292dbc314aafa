"""What stands in for a function under the private target."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numba.extending
from numba.core import target_extension, types

F = TypeVar("F")

TARGET = "probad"


class Hardware(target_extension.CPU):
    """Overloads for this target take precedence under it, and are not seen elsewhere."""


target_extension.target_registry[TARGET] = Hardware

# Not strict, or Numba would compare the annotations of a chooser and its implementation.
overload = functools.partial(numba.extending.overload, target=TARGET, strict=False)
overload_method = functools.partial(numba.extending.overload_method, target=TARGET, strict=False)

_substitutes: dict[int, tuple[object, Any]] = {}

# C functions of Numba's runtime, by symbol: a Python version, and its signature.
EXTERNALS: dict[str, tuple[Callable[..., Any], Any]] = {}


def substitute(*originals: object) -> Callable[[F], F]:
    """Compile the decorated function wherever code names one of the originals."""

    def register(replacement: F) -> F:
        _substitutes.update({id(original): (original, replacement) for original in originals})
        return replacement

    return register


def substitute_for(value: object) -> Any:
    return _substitutes.get(id(value), (None, value))[1]


def external(symbol: str, result: types.Type, *arguments: types.Type) -> Callable[[Any], Any]:
    """Give Enzyme a body for a C function that Numba's code calls."""

    def register(function: Any) -> Any:
        EXTERNALS[symbol] = function, result(*arguments)
        return function

    return register
