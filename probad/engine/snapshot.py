"""Copies of the user's functions that no later change to a helper, global or closure reaches."""

import io
import sys
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from probad import special
from probad._numba import CPUDispatcher, cloudpickle
from probad.engine.fingerprint import (
    fingerprint,
    global_names,
    has_overload,
    is_record,
    is_user_module,
    wrapped_function,
)
from probad.engine.source import is_user_file
from probad.special._core.elementwise import Elementwise

_MODULE_IDENTITY = ("__name__", "__file__")


def snapshot(function: Any) -> Any:
    """Return a copy of a function and of all that it uses, which compiles to the same code."""
    source = fingerprint(function)
    if not source.functions:
        return function
    if source.snapshot is None:
        source.snapshot = _Copier(source.attribute_names).copy(function)
    return source.snapshot


def with_inner(callee: Any, change: Callable[[FunctionType], FunctionType]) -> Any:
    """Apply `change` to a user's function, or to the one inside `@njit`, `vectorize` or `grad`."""
    if isinstance(callee, FunctionType):
        is_plain = is_user_file(callee.__code__.co_filename) and not has_overload(callee)
        return change(callee) if is_plain else callee
    if isinstance(callee, CPUDispatcher) and is_user_file(callee.py_func.__code__.co_filename):
        declared = None if callee._can_compile else callee.nopython_signatures
        return _JittedCopy(change(callee.py_func), callee.locals, callee.targetoptions, declared)
    if (inner := wrapped_function(callee)) and user_function(inner):
        changed = with_inner(inner, change)  # a cache changes no result, and so is left out
        return np.vectorize(changed, callee.otypes) if type(callee) is np.vectorize else changed
    if hasattr(type(callee), "__probad_rewrap__"):
        return callee.__probad_rewrap__(lambda inner: with_inner(inner, change))
    return callee


def user_function(callee: Any) -> Any:
    """Return the Python function behind a helper if it is the user's, or else None."""
    found: list[FunctionType] = []

    def note(function: FunctionType) -> FunctionType:
        found.append(function)
        return function

    with_inner(callee, note)
    return found[0] if found else None


def with_mark(callee: Any, name: str, *values: Any) -> Any:
    """Copy a user's function with a mark among its constants, which its digest and pickle keep."""

    def marked(function: FunctionType) -> FunctionType:
        constants = *function.__code__.co_consts, (name, *values)
        code = function.__code__.replace(co_consts=constants)
        parts = function.__name__, function.__defaults__, function.__closure__
        copy = FunctionType(code, function.__globals__, *parts)
        copy.__module__, copy.__qualname__ = function.__module__, function.__qualname__
        copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, dict(vars(function))
        return copy

    return with_inner(callee, marked)


def mark_of(code: CodeType, name: str) -> tuple[Any, ...] | None:
    """Return the values that `with_mark` last gave a function under a name."""
    marks = [each for each in code.co_consts if isinstance(each, tuple) and each[:1] == (name,)]
    return marks[-1][1:] if marks else None


class _JittedCopy(CPUDispatcher):
    """A copy of an `@njit` function for probad's compiler. A call from Python is not compiled."""

    nopython_signatures: Any = None

    def __init__(self, function: FunctionType, types: Any, options: Any, declared: Any) -> None:
        super().__init__(function, types, dict(options))
        self.nopython_signatures, self._can_compile = declared, declared is None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.py_func(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        settings = self.locals, self.targetoptions, self.nopython_signatures
        return _JittedCopy, (self.py_func, *settings)


class _ModuleCopy(ModuleType):
    """The attributes in use of a user's module."""


class _Copier:
    """A deep copy of the objects that a `Fingerprint` hashes, as far as they can change."""

    def __init__(self, attribute_names: set[str]) -> None:
        self._attribute_names = [*_MODULE_IDENTITY, *sorted(attribute_names)]
        self._copies: dict[int, Any] = {}

    def copy(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return getattr(type(value), "_make", tuple)(map(self.copy, value))
        if id(value) in self._copies:
            return self._copies[id(value)]
        if isinstance(value, ModuleType):
            return self._module(value) if is_user_module(value) else value
        if type(value) is list:
            items = self._copies[id(value)] = []
            items += map(self.copy, value)
            return items
        if type(value) is dict:
            entries = self._copies[id(value)] = {}
            entries |= {key: self.copy(item) for key, item in value.items()}
            return entries
        if is_record(value):
            record = self._copies[id(value)] = value.__new__(type(value))
            vars(record).update({name: self.copy(item) for name, item in vars(value).items()})
            return record
        is_array = isinstance(value, np.ndarray)
        copy = value.copy("A") if is_array else with_inner(value, self._function)
        return self._copies.setdefault(id(value), copy)

    def _module(self, module: ModuleType) -> ModuleType:
        copy = self._copies[id(module)] = _ModuleCopy(module.__name__)
        for name in self._attribute_names:
            if name in vars(module):
                setattr(copy, name, self.copy(vars(module)[name]))
        if "__getattr__" in vars(module):  # its lazy attributes are not known by name
            vars(copy)["__getattr__"] = module.__getattr__
        return copy

    def _function(self, function: FunctionType) -> FunctionType:
        if id(function) in self._copies:
            return self._copies[id(function)]
        code, scope = function.__code__, function.__globals__
        names = {name: scope[name] for name in (*_MODULE_IDENTITY, "__builtins__") if name in scope}
        cells = tuple(CellType() for _ in code.co_freevars)
        copy = self._copies[id(function)] = FunctionType(
            code, names, function.__name__, None, cells
        )
        copy.__module__, copy.__qualname__ = function.__module__, function.__qualname__
        copy.__defaults__ = self.copy(function.__defaults__)
        if by_keyword := function.__kwdefaults__:
            copy.__kwdefaults__ = {name: self.copy(value) for name, value in by_keyword.items()}
        names |= {name: self.copy(scope[name]) for name in global_names(code) if name in scope}
        for cell, own in zip(function.__closure__ or (), cells, strict=True):
            if cell != CellType():  # it is empty until its variable is assigned
                own.cell_contents = self.copy(cell.cell_contents)
        for name in ("__wrapped__", "__signature__"):  # which give a decorated function's signature
            if name in vars(function):
                vars(copy)[name] = self.copy(vars(function)[name])
        return copy


def dumps(function: Any) -> bytes:
    """Pickle a function. A snapshot goes by value, since its name finds the original."""
    # The user's own cloudpickle knows of their `register_pickle_by_value`.
    base: Any = sys.modules.get("cloudpickle", cloudpickle).Pickler

    class Pickler(base):
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, _ModuleCopy):
                return _ModuleCopy, (value.__name__,), vars(value)
            return _by_origin(value) or super().reducer_override(value)

    Pickler(stream := io.BytesIO()).dump(function)
    return stream.getvalue()


def _by_origin(value: Any) -> tuple[Any, ...] | None:
    """Return the call that gives one of probad's own functions. Numba would not know a copy."""
    if not callable(value) or isinstance(value, type):
        return None
    if origin := getattr(value, "__dict__", {}).get("__probad_origin__"):
        make, arguments = origin
        return origin if make(*arguments) is value else None  # functools.wraps copies attributes
    name = value.__name__ if isinstance(value, Elementwise) else None
    return (getattr, (special, name)) if name and getattr(special, name, None) is value else None
