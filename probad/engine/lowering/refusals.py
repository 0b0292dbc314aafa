"""What the user's code may not use, found at its line and with what to write instead."""

import random
import sys
from types import CodeType
from typing import Any

import numba
import numpy as np
from numba.core import ir, types
from numba.core.compiler_machinery import AnalysisPass, register_pass

from probad.engine.lowering import statements
from probad.engine.source import Line, Refusal

LIST_OF_ARRAYS = (
    "a list of arrays or of lists",
    "Make one array with another axis, as in np.empty((n, k)), and fill its rows. "
    "A few arrays can go in a tuple.",
)
_FROM_DATA = "Compute it beforehand and pass it in as data."
_NO_BITS = "No derivative can follow raw memory. Use indexing, `reshape` or `astype`."
_DROPS_ZEROS = "It drops zero coefficients with their derivatives. Use slices and np.convolve."
_NO_DECOMPOSITION = "Use cholesky, solve, inv, det or slogdet. Decompose data beforehand."
_DECOMPOSITIONS = ("eig", "eigh", "eigvals", "eigvalsh", "svd", "qr", "pinv", "lstsq", "cond")
_POLYNOMIALS = ("polyadd", "polysub", "polymul", "polydiv", "polyint")

_REMEDIES: dict[Any, str] = {
    np.lib.stride_tricks.as_strided: "It can reach outside the array. Use slices.",
    np.nditer: "Loop over `a.flat` or `np.ndindex(a.shape)`.",
    np.einsum: "Use `@`, `np.sum` with an axis, or loops.",
    np.tensordot: "Use `@` or loops.",
    np.roots: _FROM_DATA,
    np.linalg.matrix_rank: _FROM_DATA,
    **dict.fromkeys((np.frombuffer, numba.carray, numba.farray), _NO_BITS),
    **dict.fromkeys(
        (np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit), "Take each part as a slice."
    ),
    np.trim_zeros: _DROPS_ZEROS,
    np.broadcast_arrays: "Use `np.broadcast_to`.",
    **{getattr(np.polynomial.polynomial, name): _DROPS_ZEROS for name in _POLYNOMIALS},
    **{getattr(np.linalg, name): _NO_DECOMPOSITION for name in _DECOMPOSITIONS},
}
_RAW_MEMORY = ("view", "ctypes", "tobytes")


@register_pass(mutates_CFG=False, analysis_only=True)
class CheckNames(AnalysisPass):
    """Looks at each global name before Numba's typing does, which would not say where it was."""

    _name = "probad_names"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for _, statement in statements.assignments(state.func_ir):
            value = statements.named_object(state.func_ir, statement.value)
            try:
                _check_object(value, state.typingctx)
            except Refusal as refusal:
                refusal.line = refusal.line or Line(statement.loc.filename, statement.loc.line)
                raise
        return False


def _check_object(value: Any, typing_context: Any) -> None:
    if _is_random(value):
        raise Refusal("random numbers", "Draw them beforehand and pass them in as data.")
    if isinstance(value, list | dict | set):
        raise Refusal(f"a global {type(value).__name__}", "Make it an array or a tuple.")
    if not callable(value):
        return
    for refused, remedy in _REMEDIES.items():
        if value is refused:
            raise Refusal(f"{value.__name__}()", remedy)
    try:
        typing_context.resolve_value_type(value)
    except ValueError:  # typing will report any other name that it does not know
        _check_scipy(value)


def _check_scipy(value: Any) -> None:
    name = getattr(value, "__name__", "")
    if getattr(sys.modules.get("scipy.special"), name, None) is value:
        raise Refusal(
            f"scipy.special.{name}(), which probad.special lacks",
            "Write it with the functions there. For data, compute it beforehand and pass it in.",
        ) from None
    if type(value).__module__.startswith("scipy.stats."):
        raise Refusal("scipy.stats", "Use probad.distributions, or write the formula.") from None


def _is_random(value: object) -> bool:
    generators = np.random.Generator | np.random.RandomState | random.Random
    owner = getattr(value, "__self__", value) if callable(value) else value
    return value is np.random or value is np.random.default_rng or isinstance(owner, generators)


def check_inner_functions(code: CodeType) -> None:
    """Numba cannot even read one that calls itself, so this comes before any pass."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            if inner.co_name in inner.co_freevars and inner.co_name in code.co_cellvars:
                line = Line(inner.co_filename, inner.co_firstlineno)
                raise Refusal(f"the recursion in {inner.co_name}()", "Write it as a loop.", line)
            check_inner_functions(inner)


def check_types(statement: ir.Stmt, type_of: Any) -> None:
    """Refuse what shows only once a statement has types."""
    if not isinstance(statement, ir.Assign):
        return
    result, value = type_of[statement.target.name], statement.value
    if isinstance(result, types.List) and _holds_memory(result.dtype):
        raise Refusal(*LIST_OF_ARRAYS)
    is_raw = statements.operation(value) == "getattr" and value.attr in _RAW_MEMORY
    if is_raw and isinstance(type_of[value.value.name], types.Array | types.Number):
        raise Refusal(f".{value.attr}", _NO_BITS)


def _holds_memory(typ: types.Type) -> bool:
    if isinstance(typ, types.BaseTuple):
        return any(map(_holds_memory, typ))
    return isinstance(typ, types.Array | types.List)
