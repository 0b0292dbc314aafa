"""The base class of the univariate and the vector families, and the registry of both."""

import inspect
from collections.abc import Callable
from typing import Any

from probad.distributions._core.namespace import Namespace

# The function that returns a wrapped family, and its arguments.
Rebuild = tuple[Callable[..., "BaseFamily"], tuple[Any, ...]]

FAMILIES: dict[str, "BaseFamily"] = {}


class BaseFamily(Namespace):
    """A family with a name and a signature. It enters `FAMILIES` unless it has a `rebuild`."""

    _signature: inspect.Signature

    def __init__(
        self, name: str, signature: inspect.Signature, rebuild: Rebuild | None = None
    ) -> None:
        self.name, self._signature, self._rebuild = name, signature, rebuild
        if rebuild is None:
            FAMILIES[name] = self

    def __repr__(self) -> str:
        return f"<family {self.name}{self._signature}>"

    def __reduce__(self) -> Rebuild:
        return self._rebuild or (_registered, (self.name,))

    def _split_size(self, args: tuple[Any, ...], size: Any, count: int) -> tuple[Any, Any]:
        """Return the parameters and the size in a call of `rvs`, where it may follow `count`."""
        if len(args) != count + 1:
            return args, size
        if size is not None:
            raise TypeError(f"{self.name}.rvs got size both by position and by name.")
        return args[:count], args[count]

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the parameters of a call by name, with defaults filled in."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}{self._signature}: {error}") from None
        bound.apply_defaults()
        return bound.arguments


def _registered(name: str) -> BaseFamily:
    return FAMILIES[name]


def with_labels(*given: Any) -> tuple[Any, ...]:
    """Copy the objects of pandas and xarray among some parameters, for a prior to check."""
    return tuple(each.copy() for each in given if hasattr(each, "axes") or hasattr(each, "indexes"))
