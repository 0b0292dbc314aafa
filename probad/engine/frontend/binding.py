"""Argument binding for keyword-only and `**` parameters, which Numba gets wrong."""

import inspect
from types import FunctionType
from typing import Any, NoReturn

from probad.engine.source import Line, UnsupportedError

_PACKED = "__probad_packed__"  # the attribute that names what was a ** parameter


class _RequiredKeyword:
    """A placeholder for a missing default. Numba types it only if the argument is left out."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def _numba_type_(self) -> NoReturn:
        raise UnsupportedError(f"a call without the keyword argument {self._name}", "Pass it.")


def packed_parameter(function: FunctionType) -> str | None:
    """Return the name of a function's `**` parameter, if it has or had one."""
    code = function.__code__
    if not code.co_flags & inspect.CO_VARKEYWORDS:
        return vars(function).get(_PACKED)
    has_star = bool(code.co_flags & inspect.CO_VARARGS)
    return code.co_varnames[code.co_argcount + code.co_kwonlyargcount + has_star]


def without_keyword_only(function: FunctionType) -> FunctionType:
    """Make keyword-only parameters positional, since Numba binds the wrong arguments to them.

    A `**` parameter becomes one that takes a dict, which its callers pack.
    """
    code, packed = function.__code__, packed_parameter(function)
    if not (code.co_kwonlyargcount or packed):
        return function
    if code.co_flags & inspect.CO_VARARGS:
        raise UnsupportedError(
            f"{function.__name__}(), which has both * and either ** or keyword-only parameters",
            "Name each of its parameters.",
            Line.of(function),
        )
    count = code.co_argcount + code.co_kwonlyargcount + bool(packed)
    defaults = list(function.__defaults__ or ())
    by_name: dict[Any, Any] = (function.__kwdefaults__ or {}) | {packed: {}}
    for name in code.co_varnames[code.co_argcount : count]:
        if defaults or name in by_name:
            defaults.append(by_name.get(name, _RequiredKeyword(name)))
    flags = code.co_flags & ~inspect.CO_VARKEYWORDS
    code = code.replace(co_argcount=count, co_kwonlyargcount=0, co_flags=flags)
    plain = FunctionType(code, function.__globals__, None, tuple(defaults), function.__closure__)
    vars(plain)[_PACKED] = packed
    plain.__module__, plain.__qualname__ = function.__module__, function.__qualname__
    return plain
