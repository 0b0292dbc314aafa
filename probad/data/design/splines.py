"""Bases of several columns in a formula: splines and polynomials, which keep a fitted state."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array

_ORDER = 4  # cubic
_CONSTANT = 1e-9  # the most by which the sum of a basis may differ from 1, if it spans a constant


class Basis(NamedTuple):
    """Numeric columns. If they span a constant, the first is dropped beside an intercept."""

    columns: list[Array]
    suffixes: list[str]
    spans_constant: bool = False

    @classmethod
    def numbered(cls, matrix: Array, first: int, spans_constant: bool = False) -> "Basis":
        suffixes = [f"[{first + k}]" for k in range(matrix.shape[1])]
        return cls(list(matrix.T), suffixes, spans_constant)


def formulaic_spline(name: str) -> Callable[..., Basis]:
    """Return `bs`, `cr`, `cs` or `cc`."""

    def spline(state: dict[str, Any], x: Array, *args: Any, **kwargs: Any) -> Basis:
        from formulaic.transforms import TRANSFORMS

        columns = TRANSFORMS[name](x, *args, _state=state, **kwargs)
        matrix = np.array([np.broadcast_to(each, x.shape) for each in columns.values()]).T
        if "spans_constant" not in state:
            state["spans_constant"] = bool(np.abs(matrix.sum(axis=1) - 1).max() < _CONSTANT)
        return Basis.numbered(matrix, next(iter(columns)), state["spans_constant"])

    return spline


def polynomial(state: dict[str, Any], x: Array, degree: int = 1, raw: bool = False) -> Basis:
    """Implement `poly`."""
    from formulaic.transforms import poly

    if not (isinstance(degree, int) and degree > 0):
        raise ValueError("it takes one column and a positive whole degree")
    if not (raw or state) and (count := len(np.unique(x))) <= degree:
        raise ValueError(f"its degree must be less than the number of distinct values, {count}")
    return Basis.numbered(np.array(poly(x, degree, raw, _state=state)), 1)


def natural_spline(
    state: dict[str, Any],
    x: Array,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Basis:
    """Implement R's `ns`: the cubic B-splines that have no curvature at and beyond the bounds."""
    from scipy.interpolate import BSpline

    if not state:
        lower = x.min() if lower_bound is None else lower_bound
        upper = x.max() if upper_bound is None else upper_bound
        if df is not None:
            if knots is not None or df < 1 + intercept:
                raise ValueError(f"it takes either knots or a df of at least {1 + intercept}")
            probabilities = np.linspace(0, 1, df - intercept + 1)[1:-1]
            knots = np.quantile(x[(lower <= x) & (x <= upper)], probabilities).tolist()
        inner = np.sort(np.ravel([] if knots is None else knots)).tolist()
        if not all(lower < knot < upper for knot in inner or [lower / 2 + upper / 2]):
            raise ValueError(f"its knots {inner} must lie strictly between {lower} and {upper}")
        state["knots"] = [float(lower)] * _ORDER + inner + [float(upper)] * _ORDER
    ends, count = [state["knots"][0], state["knots"][-1]], len(state["knots"]) - _ORDER
    chosen = np.eye(count)[:, 1 - intercept :]
    curvature = BSpline(state["knots"], chosen, _ORDER - 1)(ends, 2)
    straight = np.linalg.qr(curvature.T, mode="complete").Q[:, 2:]
    spline, inside = BSpline(state["knots"], chosen @ straight, _ORDER - 1), x.clip(*ends)
    matrix, beyond = spline(inside), x != inside
    matrix[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], 1)
    return Basis.numbered(np.asfortranarray(matrix), 1, bool(intercept))
