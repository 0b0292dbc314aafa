"""The arguments of a user's function."""

import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from probad._caching import cached_property

Function = Callable[..., Any]


class Signature:
    """A function with the names and defaults of its arguments.

    `positional` is the same function, taking every argument by position.
    """

    def __init__(self, function: Function) -> None:
        self.function = self.positional = function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        arguments = inspect.signature(function).parameters.values()
        self.arguments = tuple(argument.name for argument in arguments)
        self.defaults = {a.name: a.default for a in arguments if a.default is not a.empty}
        refused = [a for a in arguments if a.kind in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
        keyword_only = [a for a in arguments if a.kind is a.KEYWORD_ONLY]
        if keyword_only and not refused:
            source = getattr(function, "py_func", function)  # inside an @njit
            if isinstance(source, FunctionType) and not hasattr(source, "__wrapped__"):
                self.positional = _without_star(source)
            else:
                refused = keyword_only
        if refused:
            raise TypeError(
                f"{self.name} has the {refused[0].kind.description} argument {refused[0].name!r}. "
                "Give each parameter and each piece of data an ordinary named argument."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a decorated function as its copy, since its own name refers to the `Model`."""
        owner: Any = sys.modules.get(getattr(self.function, "__module__", ""))
        for part in getattr(self.function, "__qualname__", "").split("."):
            owner = getattr(owner, part, None)
        row = getattr(owner, "_row", None)
        is_hidden = isinstance(row, Signature) and row.function is self.function
        if is_hidden and isinstance(self.function, FunctionType):
            return Signature, (owner._row.findable,)
        return Signature, (self.function,)

    @cached_property
    def findable(self) -> Function:
        """A copy of a decorated function, whose qualified name finds it through the `Model`.

        It is a function like any other, so cloudpickle can still send it by value from a script.
        """
        function: Any = self.function
        parts = function.__globals__, function.__name__, function.__defaults__, function.__closure__
        copy = FunctionType(function.__code__, *parts)
        copy.__kwdefaults__, copy.__doc__ = function.__kwdefaults__, function.__doc__
        copy.__dict__, copy.__module__ = dict(function.__dict__), function.__module__
        copy.__qualname__ = f"{function.__qualname__}._row.findable"
        return copy

    @property
    def required(self) -> list[str]:
        return [name for name in self.arguments if name not in self.defaults]


def _without_star(function: FunctionType) -> FunctionType:
    """Make keyword-only arguments positional. They come last, so only the counts change."""
    code = function.__code__
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    return FunctionType(code, function.__globals__, function.__name__, None, function.__closure__)
