"""The arguments of a user's function."""

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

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

    @property
    def required(self) -> list[str]:
        return [name for name in self.arguments if name not in self.defaults]


def _without_star(function: FunctionType) -> FunctionType:
    """Keyword-only arguments follow the others in a code object, so only the counts change."""
    code = function.__code__
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    return FunctionType(code, function.__globals__, function.__name__, None, function.__closure__)
