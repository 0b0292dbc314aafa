"""Closures as values: a function, and the values that it has captured.

The function is a *template*: a copy in which `Captured` stands for each such value, in a cell or
as a default. It is compiled with those values as leading arguments.
"""

import inspect
from collections.abc import Callable, Sequence
from types import CellType, FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, typing
from numba.extending import intrinsic, lower_builtin

from probad.engine.frontend.containers.aggregates import Aggregate, cast_parts
from probad.engine.lru import LRUCache
from probad.engine.source import is_user_file

DEFAULT_OF = "default_of_"  # begins the name of the leading argument for a captured default


class Captured:
    """The mark of a captured value in a template. The class itself is used, not an instance."""


def contents(cell: CellType) -> Any:
    return None if cell == CellType() else cell.cell_contents


def with_cells(function: FunctionType, values: Sequence[Any], defaults: Any) -> FunctionType:
    """Copy a function, with other values in its cells and other defaults."""
    cells = tuple(map(CellType, values))
    name, defaults = function.__name__, tuple(defaults) or None
    copy = FunctionType(function.__code__, function.__globals__, name, defaults, cells)
    copy.__module__, copy.__qualname__ = function.__module__, function.__qualname__
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def captured_names(template: FunctionType) -> list[str]:
    """Return the names of a template's leading arguments: its cells, and then its defaults."""
    code, defaults = template.__code__, template.__defaults__ or ()
    cells = zip(code.co_freevars, template.__closure__ or (), strict=True)
    optional = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
    return [name for name, cell in cells if contents(cell) is Captured] + [
        DEFAULT_OF + name
        for name, default in zip(optional, defaults, strict=True)
        if default is Captured
    ]


def lifted_signature(template: FunctionType) -> inspect.Signature:
    own = inspect.signature(with_cells(template, *_held_by(template)))  # without `__signature__`
    kind = inspect.Parameter.POSITIONAL_ONLY
    leading = [inspect.Parameter(name, kind) for name in captured_names(template)]
    return own.replace(parameters=[*leading, *own.parameters.values()])


class Closure(Aggregate, types.Callable):
    """The type of a closure. Its value is a struct of the captured values, like a tuple's.

    To call it is to call the type `function` with those as leading arguments. That is the type of
    the template `source`, or of a derivative of it.
    """

    def __init__(
        self, function: types.Callable, captured: Sequence[types.Type], source: Any = None
    ) -> None:
        self.function, self.parts = function, tuple(captured)
        self.source: FunctionType = source or function.dispatcher.py_func
        self._dispatcher = getattr(function, "dispatcher", None)  # its type's reference is weak
        super().__init__(f"closure {self.source.__name__}({', '.join(map(str, captured))})")

    @property
    def captured(self) -> tuple[types.Type, ...]:
        return self.parts

    @property
    def key(self) -> tuple[Any, ...]:
        return self.function, self.captured

    @property
    def mangling_args(self) -> tuple[str, tuple[types.Type, ...]]:
        return f"closure{id(self.function)}", self.captured

    @property
    def pysig(self) -> inspect.Signature:
        """The signature that the closure has for its callers."""
        whole = inspect.signature(self.source)
        return whole.replace(parameters=list(whole.parameters.values())[len(self) :])

    def with_parts(self, parts: Sequence[types.Type]) -> "Closure":
        return Closure(self.function, parts, self.source)

    def unify(self, context: Any, other: types.Type) -> "Closure | None":
        is_same = isinstance(other, Closure) and other.function == self.function
        return self.unify_parts(context, other) if is_same else None

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        whole = self.function.get_call_type(context, (*self.captured, *args), kws)
        if whole is None:
            return None
        own = typing.signature(whole.return_type, *whole.args[len(self) :], recvr=self)
        return own.replace(pysig=self.pysig)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, _signature: Any) -> type:
        return Closure


def is_users(typ: Any) -> bool:
    """Return whether a type is that of a closure, or of another function that the user wrote."""
    function = (
        typ.dispatcher.py_func
        if isinstance(typ, types.Dispatcher)
        else getattr(typ, "typing_key", None)
    )
    is_plain = isinstance(function, FunctionType) and is_user_file(function.__code__.co_filename)
    return is_plain or isinstance(typ, Closure)


@lower_builtin(Closure, Closure, types.VarArg(types.Any))
def _call(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    closure, *given = signature.args
    whole = signature.return_type(*closure, *given)
    captured = cgutils.unpack_tuple(builder, args[0], len(closure))
    if not isinstance(closure.function, types.Dispatcher):  # a derivative, which is a receiver
        whole, captured = (
            whole.replace(recvr=closure.function),
            [context.get_dummy_value(), *captured],
        )
    return context.get_function(closure.function, whole)(builder, [*captured, *args[1:]])


@intrinsic(prefer_literal=True)
def make_closure(_typing_context: Any, function: Any, values: Any) -> Any:
    """Make a closure of a template and a tuple of values. Only strings stay constants."""
    kept = [t if isinstance(t, types.StringLiteral) else types.unliteral(t) for t in values]
    closure = Closure(function, kept)

    def emit(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        return cast_parts(context, builder, values, closure, args[1])

    return closure(function, values), emit


class Lifted:
    """A template that can be called from Python too, with the captured values first."""

    def __init__(self, template: FunctionType) -> None:
        self.template, self.__signature__ = template, lifted_signature(template)
        self.__name__, self.__qualname__ = template.__name__, template.__qualname__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = iter(args)
        cells, defaults = (
            [next(given) if value is Captured else value for value in values]
            for values in _held_by(self.template)
        )
        return with_cells(self.template, cells, defaults)(*given, **kwargs)

    def __probad_source__(self) -> object:
        return self.template

    def __probad_rewrap__(self, change: Callable[[Any], Any]) -> "Lifted":
        return Lifted(change(self.template))


# A template keeps alive all that its key names by address.
_lifted: LRUCache[tuple[int, ...], Lifted] = LRUCache(256)


def lifted(function: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return a function that takes a closure's numbers and arrays as leading arguments, and those.

    Closures that differ only in such values give the same object, so it is compiled once. Anything
    else, such as an `@njit` function or one that captures no number, is returned as it is.
    """
    if not isinstance(function, FunctionType) or not is_user_file(function.__code__.co_filename):
        return function, ()
    cells, defaults = _held_by(function)
    values = tuple(filter(_is_numerical, [*cells, *defaults]))
    if not values or vars(function):  # as for functools.wraps, which gives it another signature
        return function, ()
    cells, defaults = (
        [Captured if _is_numerical(v) else v for v in vs] for vs in (cells, defaults)
    )
    by_keyword = (function.__kwdefaults__ or {}).values()
    key = tuple(map(id, (function.__code__, function.__globals__, *cells, *defaults, *by_keyword)))
    return _lifted.get(key, lambda: Lifted(with_cells(function, cells, defaults))), values


def _held_by(function: FunctionType) -> tuple[list[Any], list[Any]]:
    return list(map(contents, function.__closure__ or ())), list(function.__defaults__ or ())


def _is_numerical(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_numerical, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufc"
    return type(value) in (bool, int, float, complex)
