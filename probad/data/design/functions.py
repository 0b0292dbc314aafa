"""The functions and constants that a formula may use.

Each function either works row by row, or reads other rows only through a state that is fitted once.
So new data, and each partition of a Dask collection, get the design that the whole data would.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array
from probad.data.design import splines
from probad.data.design.factors import Factor, as_factor

Function = Callable[..., Any]


class ColumnMoments(NamedTuple):
    """A summary of a column, of which those of several partitions can be merged."""

    size: int
    mean: float
    squares: float  # the sum of squared distances from the mean
    lowest: float
    highest: float

    @classmethod
    def of(cls, x: Array) -> "ColumnMoments":
        return cls(x.size, *map(float, (x.mean(), x.var() * x.size, x.min(), x.max())))

    @classmethod
    def merged(cls, parts: Sequence["ColumnMoments"]) -> "ColumnMoments":
        sizes, means, squares, lowest, highest = np.array(parts).T
        mean = np.average(means, weights=sizes)
        total = squares.sum() + sizes @ (means - mean) ** 2
        return cls(int(sizes.sum()), *map(float, (mean, total, lowest.min(), highest.max())))

    def deviation(self, ddof: float) -> float:
        return math.sqrt(self.squares / (self.size - ddof))


def _scale(
    moments: ColumnMoments, x: Array, center: Any = True, scale: Any = True, ddof: int = 1
) -> Any:
    origin = moments.mean if center is True else float(center)
    if scale is not True:
        return (x - origin) / (1.0 if scale is False else scale)
    if moments.lowest == moments.highest and center is True:
        raise ValueError("it has the same value in every row")
    squares = moments.squares + moments.size * (moments.mean - origin) ** 2
    return (x - origin) / moments._replace(squares=squares).deviation(ddof)


def _median(state: dict[str, Any], x: Array) -> float:
    return state["median"] if state else state.setdefault("median", float(np.median(x)))


def _isin(x: Any, values: Any) -> Any:
    if not isinstance(values, list):
        raise ValueError("isin takes a list of values")
    if isinstance(x, Factor):
        return x.equals_any(values)
    return np.isin(x, [as_floats(value) for value in values])


def _astype(x: Any, kind: Any) -> Any:
    kinds: dict[str, Function] = {
        "int": np.trunc,
        "float": np.positive,
        "bool": lambda values: values != 0,
    }
    return as_factor(x) if kind in ("str", "category") else kinds[kind](as_floats(x))


def _contrast(name: str, *args: Any, **kwargs: Any) -> Any:
    from formulaic.transforms import TRANSFORMS

    first, _, rest = name.partition(".")
    make: Any = TRANSFORMS[first]
    return (getattr(make, rest) if rest else make)(*args, **kwargs)


def as_floats(value: Any) -> Any:
    """Return a number or an array as floats, since integers would overflow and bools not add."""
    if isinstance(value, Factor):
        raise ValueError(f"it does arithmetic on text or categories, such as {value.levels[0]!r}")
    if isinstance(value, splines.Basis):
        return np.column_stack(value.columns)
    if not (isinstance(value, int | float) or hasattr(value, "dtype")):
        raise ValueError(f"it has {value!r} where it needs a number or a numeric column")
    return np.asarray(value, dtype=np.float64)


def _on_floats(function: Function, most: int) -> Function:
    def call(*args: Any) -> Any:
        if len(args) > most:  # NumPy would write its result there
            raise ValueError(f"{len(args)} arguments are too many")
        return function(*(None if each is None else as_floats(each) for each in args))

    return call


def _where(condition: Any, yes: Any, no: Any) -> Any:
    if np.isnan(condition := as_floats(condition)).any():  # NumPy would take it for true
        raise ValueError("its condition is NaN in some rows")
    if not (isinstance(yes, str) and isinstance(no, str)):
        return np.where(condition, as_floats(yes), as_floats(no))
    levels, codes = np.unique(np.where(condition, yes, no), return_inverse=True)
    return Factor(codes, tuple(levels.tolist()))


def _clip(x: Any, lower: Any = None, upper: Any = None) -> Any:
    return _on_floats(np.clip, 3)(x, lower, upper)


def _round(x: Any, decimals: int = 0) -> Any:
    return np.round(as_floats(x), decimals)


_R_CONTRASTS = "treatment", "sum", "poly", "helmert", "diff", "SAS", "custom"
_CONTRASTS = {
    name: functools.partial(_contrast, name)
    for name in (
        "Treatment",
        "Sum",
        "Poly",
        "Helmert",
        "Diff",
        *map("contr.{}".format, _R_CONTRASTS),
    )
}
# Rows with a missing value are refused or dropped before any function sees them.
_FOR_MISSING = ("isnan", "isnat", "isfinite", "fmax", "fmin")
_UFUNCS = {
    f"np.{name}": _on_floats(each, each.nin)
    for name, each in vars(np).items()
    if isinstance(each, np.ufunc) and each.nout == 1 and not each.signature
    if name not in _FOR_MISSING
}
_BARE = "log log10 log2 log1p exp exp2 expm1 sqrt abs sign floor sin cos tan"

FACTOR_FUNCTIONS = "C", "factor", "as.factor", "relevel"
ROW_WISE: dict[str, Function] = {
    **_UFUNCS,
    **{name: _UFUNCS[f"np.{name}"] for name in _BARE.split()},
    **_CONTRASTS,
    "I": lambda x: x,
    "C": as_factor,
    **dict.fromkeys(["factor", "as.factor"], lambda x, levels=None: as_factor(x, levels=levels)),
    "relevel": lambda x, ref: as_factor(x, _contrast("Treatment", ref)),
    "c": lambda *items: list(items),
    "exp10": _on_floats(lambda x: 10.0**x, 1),
    "pmax": _UFUNCS["np.maximum"],
    "pmin": _UFUNCS["np.minimum"],
    **dict.fromkeys(["np.where", "ifelse"], _where),
    **dict.fromkeys(["np.clip", ".clip"], _clip),
    **dict.fromkeys(["np.round", "round", ".round"], _round),
    **dict.fromkeys(["np.isin", ".isin"], _isin),
    ".abs": _UFUNCS["np.abs"],
    ".astype": _astype,
    ".between": _on_floats(lambda x, lower, upper: (lower <= x) & (x <= upper), 3),
}

# These take the `ColumnMoments` of their first argument before it.
FROM_MOMENTS: dict[str, Function] = {
    "center": lambda moments, x: x - moments.mean,
    "scale": _scale,
    "standardize": lambda m, x, center=True, rescale=True, ddof=0: _scale(
        m, x, center, rescale, ddof
    ),
    **dict.fromkeys(["mean", "np.mean", ".mean"], lambda moments, x: moments.mean),
    **dict.fromkeys(["min", "np.min", ".min"], lambda moments, x: moments.lowest),
    **dict.fromkeys(["max", "np.max", ".max"], lambda moments, x: moments.highest),
    **dict.fromkeys(["sd", ".std"], lambda moments, x, *, ddof=1: moments.deviation(ddof)),
    "np.std": lambda moments, x, *, ddof=0: moments.deviation(ddof),
}

# These take a dict before their first argument, and fill it in if it is empty.
FROM_ALL_ROWS: dict[str, Function] = {
    **{name: splines.formulaic_spline(name) for name in ("bs", "cr", "cs", "cc")},
    "ns": splines.natural_spline,
    "poly": splines.polynomial,
    **dict.fromkeys(["median", "np.median", ".median"], _median),
}

# A column of the same name hides a constant.
CONSTANTS: dict[str, Any] = {
    **_CONTRASTS,
    **dict.fromkeys(["pi", "np.pi"], math.pi),
    **dict.fromkeys(["inf", "Inf", "np.inf"], math.inf),
    **{name: name for name in ("int", "float", "bool", "str")},
    "np.e": math.e,
    "TRUE": True,
    "FALSE": False,
}
