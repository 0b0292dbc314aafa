"""The fitted distribution of each row's response: its quantile residual, and new draws."""

import math
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.distributions._core.family import Family
from probad.distributions._core.random import generator, open_uniform
from probad.errors import DataError
from probad.inference.prediction.effects import values_with_new_effects
from probad.inference.prediction.rows import ModelRows, Needs, model_rows, require_family
from probad.modeling.density import Density

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 1 << 16
_SMALLEST = math.ulp(0.0)
_LOG_LEAST_TAIL = -650.0
_RESIDUALS, _DRAWS = range(2)  # the streams of one seed


def residuals(density: Density, theta: Array, seed: Any) -> "pd.Series":
    """Return the Series of `FitResult.residuals`."""
    import pandas as pd

    rows = response_rows(density)
    values = quantile_residuals(density, theta, rows, seed)
    return pd.Series(values, rows.index.copy(), name="residual", copy=False)


def response_rows(density: Density) -> ModelRows:
    """Return the fitted rows, or raise if their responses have no distribution function."""
    _family_with_residuals(density)
    return model_rows(density, None, Needs())


def quantile_residuals(density: Density, theta: Array, rows: ModelRows, seed: Any) -> Array:
    """Return the normal quantile of a uniform point in the probability that each row covers."""
    family, params = _family_with_residuals(density), density.layout.values(theta)
    rng, values = _stream(seed, _RESIDUALS), np.empty(len(rows))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE]
        shares = open_uniform(rng, (len(block),))
        values[start : start + _ROWS_AT_ONCE] = _residuals(family, block, params, shares)
    return values


def _family_with_residuals(density: Density) -> Any:
    remedy = "pointwise_loglik() shows the rows that fit worst, and predict() takes your own cdf."
    return require_family(density, "quantile residuals", remedy)


@np.errstate(all="ignore")
def _residuals(family: Any, rows: ModelRows, params: Mapping[str, Any], shares: Array) -> Array:
    """Work with the log of the smaller tail, so that a far outlier on either side stays finite."""
    from scipy import special

    model, values = rows.model, rows.model.values(params)
    lower, upper = model.response[0], model.response[-1]
    lower = lower if model.entry is None else np.maximum(lower, model.entry)
    is_wide = lower < upper
    if _is_discrete(family):
        before, inside = np.ceil(lower) - 1, family.logpmf(lower, **values)
    elif family._definition.is_circular and np.isinf(family.support(**values)).all():
        return special.ndtri(_around_circle(family, values, lower, upper, shares))
    else:
        is_atom = (lower == 0) & family._definition.formulas.has_atom
        before, inside = np.where(is_atom, -_SMALLEST, lower), np.full(len(rows), -math.inf)
        is_wide |= is_atom
    if is_wide.any():
        own = model.take(is_wide).values(params)
        inside[is_wide] = family.log_mass(lower[is_wide], upper[is_wide], **own)
    if model.entry is None:
        below = family.logcdf(before, **values)
    else:
        below = family.log_mass(model.entry, before, **values)
    above = family.logsf(upper, **values)
    left = np.logaddexp(below, inside + np.log(shares))
    right = np.logaddexp(above, inside + np.log1p(-shares))
    quantiles = special.ndtri_exp(np.minimum(left, right) - np.logaddexp(left, right))
    return np.where(left < right, quantiles, -quantiles)


def _around_circle(
    family: Family, values: Mapping[str, Any], lower: Array, upper: Array, shares: Array
) -> Array:
    """Return the probability from the point opposite the median, on whatever turn a row is."""
    radian = next(values[p.name] for p in family._definition.parameters if p.sets_period)
    origin, turn = family.ppf(0.5, **values) - math.pi * radian, math.tau * radian
    start = origin + (lower - origin) % turn
    below = np.exp(family.log_mass(origin, start, **values))
    inside = np.exp(family.log_mass(start, start + (upper - lower), **values))
    return np.where(upper - lower < turn, (below + shares * inside) % 1, shares)


def simulate(density: Density, theta: Array, data: Any, draws: int, seed: Any) -> NDArray[Any]:
    """Return the array of `FitResult.simulate`."""
    if isinstance(draws, bool) or not isinstance(draws, numbers.Integral) or draws < 1:
        raise ValueError(f"draws must be a whole number of at least 1, not {draws!r}.")
    remedy = "predict() gives each row's parameters, from which you can draw your own."
    family: Any = require_family(density, "way to simulate", remedy)
    model, rng = model_rows(density, data, Needs()).model, _stream(seed, _DRAWS)
    shape = int(draws), len(model.index)
    values = values_with_new_effects(density, model, density.layout.values(theta), shape[0], rng)
    if isinstance(family, Family) and not (is_valid := family._is_valid(values)).all():
        raise DataError(
            f"The parameters of {family.name} are not valid in "
            f"{model.checked.name(int(is_valid.argmin()) % shape[1])}. predict() shows their "
            "values."
        )
    found = family(**values).rvs(shape, rng)
    if model.entry is None or not (is_early := found < model.entry).any():
        return found
    log_tails = family.log_mass(model.entry, math.inf, **values)
    if (is_lost := ~(log_tails > _LOG_LEAST_TAIL)).any():
        raise DataError(
            f"The fit gives no chance of reaching the entry in "
            f"{model.checked.name(int(is_lost.argmax()) % shape[1])}, so no response can be "
            "drawn there."
        )
    # An early draw is replaced by one from the conditional distribution, as the others are.
    rows = is_early.nonzero()[1]
    own = {n: np.broadcast_to(values[n], shape)[is_early] for n in (*model.links, *model.columns)}
    tails = np.exp(np.broadcast_to(log_tails, shape)[is_early])
    late = family.isf(open_uniform(rng, rows.shape) * tails, **values | own)
    first = np.ceil(model.entry) if _is_discrete(family) else model.entry
    found[is_early] = np.maximum(late, first[rows])
    return found


def _is_discrete(family: Any) -> bool:
    return not isinstance(family, Family) or family._definition.formulas.is_discrete


def _stream(seed: Any, purpose: int) -> np.random.Generator:
    """Return a generator apart from the seed's own, which may well have made the data."""
    return np.random.default_rng([purpose, *generator(seed).integers(2**32, size=4).tolist()])
