"""What stands in for a function under the private target."""

import functools
from collections.abc import Callable
from types import BuiltinMethodType
from typing import Any, ClassVar, NamedTuple, TypeVar

import numba.extending
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import target_extension
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr

F = TypeVar("F")

TARGET = "probad"


class ProbadTarget(target_extension.CPU):
    """Overloads for this target take precedence under it, and are not seen elsewhere."""


target_extension.target_registry[TARGET] = ProbadTarget

# Not strict, or Numba would compare the annotations of a chooser and its implementation.
overload = functools.partial(numba.extending.overload, target=TARGET, strict=False)


def overload_method(
    owner: type, name: str, applies: Callable[[Any], bool] = lambda _: True
) -> Callable[[F], F]:
    """It goes by a private name, since all targets share one lowering for each name."""
    private = f"{TARGET}_{name}"

    @infer_getattr
    class Redirection(AttributeTemplate):
        key = owner
        metadata: ClassVar = {"target": TARGET}

        def generic_resolve(self, typ: types.Type, attribute: str) -> types.Type | None:
            is_ours = attribute == name and applies(typ)
            return self.context.resolve_getattr(typ, private) if is_ours else None

    options = {"target": TARGET, "strict": False, "prefer_literal": True}
    return numba.extending.overload_method(owner, private, **options)


_substitutes: dict[object, tuple[object, Any]] = {}
_finders: list[Callable[[Any], Any]] = []

# C functions of Numba's runtime, by symbol: a Python version, and its signature.
EXTERNALS: dict[str, tuple[Callable[..., Any], Any]] = {}


def substitute(*originals: object) -> Callable[[F], F]:
    """Compile the decorated function wherever code names one of the originals."""

    def register(replacement: F) -> F:
        _substitutes.update({_key(original): (original, replacement) for original in originals})
        return replacement

    return register


def finds_substitutes(finder: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """For originals that cannot be listed beforehand. A finder returns None for all others."""
    _finders.append(finder)
    return finder


def substitute_for(value: object) -> Any:
    if _key(value) in _substitutes:
        return _substitutes[_key(value)][1]
    if not callable(value):
        return value
    return next(filter(None, (finder(value) for finder in _finders)), value)


def _key(value: Any) -> object:
    """A method such as `np.add.reduce` is a new object each time it is named."""
    return (value.__self__, value.__name__) if is_ufunc_method(value) else id(value)


def is_ufunc_method(value: object) -> bool:
    return isinstance(value, BuiltinMethodType) and isinstance(value.__self__, np.ufunc)


def reimplement(*originals: object, method: str | None = None) -> Callable[[F], F]:
    """An overload that sees literals and never falls back on Numba's, also as an array's method."""

    def register(chooser: F) -> F:
        overload(chooser, prefer_literal=True)(chooser)
        substitute(*originals)(chooser)
        if method:
            overload_method(types.Array, method)(chooser)
        return chooser

    return register


class CallSite(NamedTuple):
    """One call, as it is being lowered."""

    context: Any
    builder: ir.IRBuilder
    signature: Any
    args: list[ir.Value]

    def raise_if(self, condition: ir.Value, kind: type[Exception], message: str) -> None:
        with self.builder.if_then(condition, likely=False):
            self.context.call_conv.return_user_exc(self.builder, kind, (message,))

    def array(self, position: int) -> Any:
        typ = self.signature.args[position]
        return self.context.make_array(typ)(self.context, self.builder, self.args[position])


class Amendment(NamedTuple):
    """Code that goes before Numba's own for a call. It may replace items of `CallSite.args`."""

    prepare: Callable[[CallSite], None]

    def around(self, lowering: Any, context: Any, signature: Any) -> Any:
        def amended(builder: ir.IRBuilder, args: Any, loc: Any = None) -> Any:
            call = CallSite(context, builder, signature, list(args))
            self.prepare(call)
            return lowering(builder, call.args, loc)

        return amended


AMENDMENTS: dict[object, list[Amendment]] = {}


def before_call(
    *functions: object,
) -> Callable[[Callable[[CallSite], None]], Callable[[CallSite], None]]:
    """Add the checks that Numba's code for some functions lacks."""

    def register(prepare: Callable[[CallSite], None]) -> Callable[[CallSite], None]:
        for function in functions:
            AMENDMENTS.setdefault(function, []).append(Amendment(prepare))
        return prepare

    return register


def external(symbol: str, result: types.Type, *arguments: types.Type) -> Callable[[Any], Any]:
    """Give Enzyme a body for a C function that Numba's code calls."""

    def register(function: Any) -> Any:
        EXTERNALS[symbol] = function, result(*arguments)
        return function

    return register
