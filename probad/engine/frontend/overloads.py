"""The registration of overloads, substitutes and call hooks, for probad's target alone."""

import functools
import inspect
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
    """probad's Numba target. Its overloads take precedence under it, and are not seen elsewhere."""


target_extension.target_registry[TARGET] = ProbadTarget

# Not strict, or Numba would compare the annotations of an overload and its implementation.
overload = functools.partial(numba.extending.overload, target=TARGET, strict=False)


def specialize(*functions: object, when: Callable[..., bool] = lambda *_: True) -> Any:
    """Compile the decorated body for the calls of `functions` whose argument types pass `when`."""

    def register(body: Any) -> Any:
        signature = inspect.signature(body)

        @functools.wraps(body)
        def select(*args: Any, **kwargs: Any) -> Any:
            return body if when(*signature.bind(*args, **kwargs).args) else None

        for function in functions:
            overload(function)(select)
        return body

    return register


def overload_method(
    owner: type, name: str, applies: Callable[[Any], bool] = lambda _: True
) -> Callable[[F], F]:
    """Overload a method under a private name, since all targets share one lowering per name."""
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
_hooks: dict[object, list[Callable[["CallSite"], None]]] = {}

# Bodies that Enzyme needs for Numba's C functions, by symbol: a Python version and its signature.
EXTERNALS: dict[str, tuple[Callable[..., Any], Any]] = {}


def substitute(*originals: object) -> Callable[[F], F]:
    """Compile the decorated function wherever code names one of the originals."""

    def register(replacement: F) -> F:
        _substitutes.update({_key(original): (original, replacement) for original in originals})
        return replacement

    return register


def finds_substitutes(finder: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Register a function that returns a value's substitute or None, for originals not listed."""
    _finders.append(finder)
    return finder


def substitute_for(value: object) -> Any:
    if _key(value) in _substitutes:
        return _substitutes[_key(value)][1]
    if not callable(value) and not type(value).__module__.startswith("scipy."):
        return value
    return next(filter(None, (finder(value) for finder in _finders)), value)


def _key(value: Any) -> object:
    """Return a value's key. A method such as `np.add.reduce` is a new object at each access."""
    return (value.__self__, value.__name__) if is_ufunc_method(value) else id(value)


def is_ufunc_method(value: object) -> bool:
    return isinstance(value, BuiltinMethodType) and isinstance(value.__self__, np.ufunc)


def reimplement(*originals: object, method: str | None = None) -> Callable[[F], F]:
    """Replace functions, and an array method if named, by an overload that sees literals.

    The implementation that the overload returns inherits the overload's defaults.
    """

    def register(choose: Any) -> Any:
        @functools.wraps(choose)
        def select(*args: Any, **kwargs: Any) -> Any:
            implementation = choose(*args, **kwargs)
            implementation.__defaults__ = choose.__defaults__
            return implementation

        overload(select, prefer_literal=True)(select)
        substitute(*originals)(select)
        if method:
            overload_method(types.Array, method)(select)
        return select

    return register


class CallSite(NamedTuple):
    """A call that is being lowered."""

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


def before_call(*functions: object) -> Callable[[Callable[[CallSite], None]], Any]:
    """Register a hook that emits checks before Numba's own code. It may replace the arguments."""

    def register(hook: Callable[[CallSite], None]) -> Any:
        for function in functions:
            _hooks.setdefault(function, []).insert(0, hook)
        return hook

    return register


def with_hooks(context: Any, function: Any, signature: Any, lowering: Any) -> Any:
    """Return the lowering of a function, preceded by its hooks."""
    hooks = _hooks.get(getattr(function, "typing_key", function), ())

    def lower(builder: ir.IRBuilder, args: Any, loc: Any = None) -> Any:
        call = CallSite(context, builder, signature.as_function(), list(args))
        for hook in hooks:
            hook(call)
        return lowering(builder, call.args, loc)

    return lower if hooks else lowering
