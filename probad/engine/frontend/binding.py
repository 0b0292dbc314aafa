"""Argument binding for keyword-only parameters, which Numba gets wrong."""

import inspect
from types import FunctionType
from typing import NoReturn

from probad.engine.source import Line, UnsupportedError

_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class _RequiredKeyword:
    """A placeholder for a missing default. Numba types it only if the argument is left out."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def _numba_type_(self) -> NoReturn:
        raise UnsupportedError(f"a call without the keyword argument {self._name}", "Pass it.")


def without_keyword_only(function: FunctionType) -> FunctionType:
    """Make keyword-only parameters positional, since Numba binds the wrong arguments to them."""
    code = function.__code__
    if not code.co_kwonlyargcount:
        return function
    if code.co_flags & _VARIADIC:
        raise UnsupportedError(
            f"{function.__name__}(), which has both * or ** and keyword-only parameters",
            "Name each of its parameters.",
            Line.of(function),
        )
    count = code.co_argcount + code.co_kwonlyargcount
    defaults, by_name = list(function.__defaults__ or ()), function.__kwdefaults__ or {}
    for name in code.co_varnames[code.co_argcount : count]:
        if defaults or name in by_name:
            defaults.append(by_name.get(name, _RequiredKeyword(name)))
    code = code.replace(co_argcount=count, co_kwonlyargcount=0)
    plain = FunctionType(code, function.__globals__, None, tuple(defaults), function.__closure__)
    plain.__module__, plain.__qualname__ = function.__module__, function.__qualname__
    return plain
