"""The gradient of a mean: by Enzyme for a family with a formula, and by rules for the wrappers."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from probad._typing import Array
from probad.distributions._core.family import Family
from probad.distributions._core.method import as_arrays, flatten, size_of
from probad.distributions._means.between import mean_between
from probad.distributions._means.members import Members
from probad.distributions._wrappers.mixture import mixture
from probad.distributions._wrappers.truncated import truncated
from probad.distributions._wrappers.zeros import hurdle, zero_inflated


@np.errstate(all="ignore")
def mean_and_gradient(
    family: Family,
    params: Mapping[str, Any],
    variables: Collection[str],
    n_rows: int,
    lower: Array | None = None,
) -> tuple[Array, dict[str, Array]]:
    """Return each row's mean, given a value of at least `lower`, and its derivatives.

    Those in each of the `variables` have the shape (rows, entries of that parameter).
    """
    definition = family._definition
    parts = [(p.name, each) for p in definition.parameters for each in as_arrays(p, params[p.name])]
    numbers = flatten(definition.entries, (each for _, each in parts))
    owners = np.array(flatten(definition.entries, (name for name, _ in parts)), dtype=object)
    p = np.array([np.broadcast_to(each, n_rows) for each in numbers])
    members = Members(family, p, np.array([name in variables for name in owners]))
    mean, gradient = _mean(members) if lower is None else _truncated_mean(members, lower, math.inf)
    return mean, {name: gradient[owners == name].T for name in variables}


def _mean(members: Members) -> tuple[Array, Array]:
    family, p = members.family, members.p
    wrapper, wrapped = family._rebuild or (None, ())
    if wrapper is mixture:
        return _mixture_mean(members, wrapped)
    if wrapper is truncated:
        mean, gradient = _truncated_mean(members.part(wrapped[0], slice(-2)), p[-2], p[-1])
        return mean, np.vstack([gradient, np.zeros((2, len(members)))])
    if wrapper in (zero_inflated, hurdle):
        is_truncated = wrapper is hurdle and family._definition.formulas.is_discrete
        rest = members.part(wrapped[0], slice(-1))
        mean, gradient = _mean_without_zeros(rest) if is_truncated else _mean(rest)
        share = np.where((p[-1] >= 0) & (p[-1] <= 1), 1 - p[-1], math.nan)
        return np.where(share == 0, 0.0, share * mean), np.vstack([share * gradient, -mean])
    mean = family.mean(*p)
    if not np.isfinite(mean).any():
        return mean, np.full(p.shape, math.nan)
    return mean, members.gradient("mean")


def _mixture_mean(members: Members, families: tuple[Family, ...]) -> tuple[Array, Array]:
    total, gradient, start = np.zeros(len(members)), np.zeros(members.p.shape), len(families)
    for index, family in enumerate(families):
        own, fraction = slice(start, start + size_of(family._definition.entries)), members.p[index]
        mean, part = _mean(members.part(family, own))
        total += np.where(fraction > 0, fraction * mean, 0.0)
        gradient[index], gradient[own], start = mean, fraction * part, own.stop
    return total, gradient


def _mean_without_zeros(members: Members) -> tuple[Array, Array]:
    (mean, gradient), log_zero = _mean(members), members.value("logpdf", 0.0)
    rest, zero = -np.expm1(log_zero), np.exp(log_zero)
    change = np.where(zero > 0, zero * members.gradient("logpdf", 0.0), 0.0)
    return mean / rest, (gradient + mean / rest * change) / rest


def _truncated_mean(members: Members, lower: Any, upper: Any) -> tuple[Array, Array]:
    """Use a formula in the rows whose limits cut off nothing, or only a count of 0."""
    is_discrete = members.family._definition.formulas.is_discrete
    lower, upper, lowest, highest = np.broadcast_arrays(lower, upper, *members.support())
    lower = np.ceil(lower) if is_discrete else lower
    is_whole = (lower <= lowest) & (upper >= highest)
    lacks_zero = is_discrete & (lowest == 0) & (lower == 1) & (upper >= highest)
    mean, gradient = np.empty(len(members)), np.empty(members.p.shape)
    for rows, find in ((is_whole, _mean), (lacks_zero, _mean_without_zeros)):
        if rows.any():
            mean[rows], gradient[:, rows] = find(members[rows])
    if (rows := ~(is_whole | lacks_zero)).any():
        mean[rows], gradient[:, rows] = mean_between(members[rows], lower[rows], upper[rows])
    return mean, gradient
