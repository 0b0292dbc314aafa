"""Checks that reject unsupported constructs, with their line and what to write instead."""

import operator
import random
import sys
from inspect import CO_VARKEYWORDS
from types import CodeType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import ir
from numba.core.unsafe.eh import exception_match

from probad._numba import GUFunc
from probad.engine.frontend import statements
from probad.engine.source import Line, UnsupportedError, located_at
from probad.engine.type_names import in_words

RANDOM_NUMBERS = "random numbers", "Draw them beforehand and pass them in as data."
_PRECOMPUTE = "Compute it beforehand and pass it in as data."
_PLAIN_GLOBALS = (
    "A global may be a number, a string, an array, a tuple, a list, a dict, a dataclass, a module "
    "or a def. Take what you need out of it first, as with .to_numpy() for a column."
)
_NO_RAW_MEMORY = "No derivative can follow raw memory. Use indexing, `reshape` or `astype`."
_DROPS_ZEROS = "It drops zero coefficients with their derivatives. Use slices and np.convolve."
_NO_DECOMPOSITION = "Use cholesky, solve, slogdet, eigh or lstsq. Decompose data beforehand."
_DECOMPOSITIONS = ("eig", "eigvals", "svd", "qr", "pinv", "cond")
_POLYNOMIALS = ("polyadd", "polysub", "polymul", "polydiv", "polyint")

_REMEDIES: dict[Any, str] = {
    np.lib.stride_tricks.as_strided: "It can reach outside the array. Use slices.",
    np.nditer: "Loop over `a.flat` or `np.ndindex(a.shape)`.",
    np.roots: _PRECOMPUTE,
    np.linalg.matrix_rank: _PRECOMPUTE,
    **dict.fromkeys((np.frombuffer, numba.carray, numba.farray), _NO_RAW_MEMORY),
    np.trim_zeros: _DROPS_ZEROS,
    np.broadcast_arrays: "Use `np.broadcast_to`.",
    **{getattr(np.polynomial.polynomial, name): _DROPS_ZEROS for name in _POLYNOMIALS},
    **{getattr(np.linalg, name): _NO_DECOMPOSITION for name in _DECOMPOSITIONS},
}
_RAW_MEMORY = ("view", "ctypes", "tobytes")


@statements.function_pass
def check_names(state: Any) -> None:
    """Check each global name before Numba's type inference, whose error would have no line."""
    for _, statement in statements.assignments(state.func_ir):
        with located_at(Line.at(statement.loc)):
            value = statement.value
            is_global = isinstance(value, ir.Global | ir.FreeVar)
            name = (
                value.name
                if is_global
                else value.attr
                if statements.operation(value) == "getattr"
                else ""
            )
            _check_object(name, statements.named_object(state.func_ir, value), state.typingctx)


def _check_object(name: str, value: Any, typing_context: Any) -> None:
    if _is_random(value):
        raise UnsupportedError(*RANDOM_NUMBERS)
    if value is ir.UNDEFINED:
        raise UnsupportedError(
            f"the name {name}, which is not defined", "Define or import it before the first call."
        )
    if value is np.r_ or value is np.c_:
        raise UnsupportedError("this use of np.r_ or np.c_", "Use np.arange or np.concatenate.")
    if isinstance(value, set | frozenset):
        raise UnsupportedError(f"the global set {name}", "Make it a tuple or a list.")
    if isinstance(value, GUFunc):
        raise UnsupportedError(
            "a @guvectorize function", "Write it as a plain function that returns."
        )
    if value is exception_match:
        raise UnsupportedError("try and except", "Test for the condition with `if` instead.")
    if value is statements.UNKNOWN:
        return
    for function, remedy in _REMEDIES.items():
        if value is function:
            raise UnsupportedError(f"{value.__name__}()", remedy)
    try:
        typing_context.resolve_value_type(value)
    except (ValueError, numba.NumbaTypeError):
        _check_scipy(value)
        # Typing will report a function or class that it does not know.
        if not hasattr(value, "__name__"):
            construct = f"the global {name}, of class {type(value).__name__}"
            raise UnsupportedError(construct, _PLAIN_GLOBALS) from None


def _check_scipy(value: Any) -> None:
    name = str(getattr(value, "__name__", ""))
    if getattr(sys.modules.get("scipy.special"), name, None) is value:
        raise UnsupportedError(
            f"scipy.special.{name}(), which probad.special lacks",
            "Write it with the functions there. For data, compute it beforehand and pass it in.",
        ) from None
    owner = getattr(value, "__self__", value)
    if str(getattr(owner, "__module__", "")).startswith("scipy.stats."):
        kind = type(owner).__name__.removesuffix("_gen").removesuffix("_frozen")
        own = getattr(getattr(owner, "dist", owner), "name", getattr(owner, "__name__", kind))
        raise UnsupportedError(
            f"scipy.stats.{own}" + f".{name}" * (owner is not value),
            "Write the formula, or compute it beforehand. Only the densities, tails, quantiles "
            "and moments of the families that are also in probad.distributions compile.",
        ) from None


def _is_random(value: object) -> bool:
    generators = np.random.Generator | np.random.RandomState | random.Random
    owner = getattr(value, "__self__", value) if callable(value) else value
    return value is np.random or value is np.random.default_rng or isinstance(owner, generators)


def check_inner_functions(code: CodeType) -> None:
    """Reject unsupported inner functions before any pass, since Numba cannot parse some."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            line = Line(inner.co_filename, inner.co_firstlineno)
            if inner.co_kwonlyargcount or inner.co_flags & CO_VARKEYWORDS:
                raise UnsupportedError(
                    "an inner function with keyword-only parameters or **",
                    "Make them ordinary parameters.",
                    line,
                )
            check_inner_functions(inner)


def check_types(statement: ir.Stmt, type_of: Any) -> None:
    """Reject the constructs that can be recognised only after type inference."""
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        _check_list_item(type_of[statement.target.name], type_of[statement.value.name])
    if not isinstance(statement, ir.Assign):
        return
    value = statement.value
    if statements.operation(value) == "inplace_binop" and value.fn is operator.iadd:
        _check_list_item(type_of[value.lhs.name], type_of[value.rhs.name])
    is_raw = statements.operation(value) == "getattr" and value.attr in _RAW_MEMORY
    if is_raw and isinstance(type_of[value.value.name], types.Array | types.Number):
        raise UnsupportedError(f".{value.attr}", _NO_RAW_MEMORY)


def _check_list_item(container: types.Type, new: types.Type) -> None:
    """Reject an item that Numba would truncate to the type of a list's first items."""
    if not isinstance(container, types.List):
        return
    element, item = container.dtype, types.unliteral(getattr(new, "dtype", new))
    is_number = isinstance(element, types.Number | types.Boolean)
    if isinstance(element, types.BaseTuple) and isinstance(new, types.BaseTuple):
        for pair in zip(element, new, strict=False):
            _check_list_item(types.List(pair[0]), pair[1])
    elif is_number and _promotion_rank(item) > _promotion_rank(element):
        raise UnsupportedError(
            f"{in_words(item)} put into {in_words(container)}",
            "A list holds one type. Start it with that type, as in [0.0] * n for floats.",
        )


def _promotion_rank(typ: types.Type) -> tuple[int, int]:
    kinds = (types.Integer, types.Float, types.Complex)
    rank = next((rank for rank, kind in enumerate(kinds, 1) if isinstance(typ, kind)), 0)
    return rank, getattr(typ, "bitwidth", 0)
