"""Argument binding for keyword-only parameters and inner functions, which Numba gets wrong."""

import inspect
from types import FunctionType
from typing import Any, NoReturn

from numba.core import inline_closurecall, ir, untyped_passes
from numba.core.compiler_machinery import register_pass

from probad.engine.source import Line, UnsupportedError

_numba_arguments = inline_closurecall._get_callee_args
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


@register_pass(mutates_CFG=True, analysis_only=False)
class InlineInnerFunctions(untyped_passes.InlineClosureLikes):
    """Numba's pass that inlines inner functions, corrected for keywords and defaults."""

    _name = "probad_inner_functions"

    def run_pass(self, state: Any) -> bool:
        # There is no hook for this. No other thread sees it, since we hold the compiler's lock.
        before, inline_closurecall._get_callee_args = inline_closurecall._get_callee_args, _bind
        try:
            return super().run_pass(state)
        finally:
            inline_closurecall._get_callee_args = before


def _bind(call: ir.Expr, callee: Any, location: ir.Loc, function: ir.FunctionIR) -> Any:
    if not isinstance(callee, ir.Expr):
        return _numba_arguments(call, callee, location, function)
    code, line = callee.code, Line.at(location)
    if call.vararg:
        raise UnsupportedError("* in a call of an inner function", "Write out each argument.", line)
    defaults = _defaults(callee, function)
    defaults[:0] = [inspect.Parameter.empty] * (code.co_argcount - len(defaults))
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter(name, kind, default=default)
        for name, default in zip(code.co_varnames, defaults, strict=False)
    ]
    try:
        bound = inspect.Signature(parameters).bind(*call.args, **dict(call.kws))
    except TypeError as error:
        raise UnsupportedError(
            f"this call of {code.co_name}()", f"{error}.".capitalize(), line
        ) from None
    bound.apply_defaults()
    return list(bound.arguments.values())


def _defaults(callee: ir.Expr, function: ir.FunctionIR) -> list[Any]:
    """Return the defaults of an inner function, as they were when it was defined."""
    defaults = callee.defaults
    if not isinstance(defaults, ir.Var):
        return list(defaults or ())
    count = len(function.get_definition(defaults).items)
    return [ir.Expr.static_getitem(defaults, index, None, callee.loc) for index in range(count)]
