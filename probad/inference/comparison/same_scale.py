"""The check that fits of families are conditional on the same thing, and in the same units."""

import math
from typing import Any

import numpy as np

from probad.distributions import mixture, truncated
from probad.distributions._core.family import Family
from probad.distributions._wrappers.zeros import typical_support
from probad.inference.mle.fit_result import FitResult
from probad.inference.mle.fitted_data import FittedData
from probad.modeling.regression.description import ENTRY


class Incomparable(Exception):
    """What differs between two fits, as the end of a sentence that begins "they have"."""


def compare_truncation(first: FitResult, second: FitResult, is_nested: bool) -> str:
    """Raise `Incomparable` for other points of entry or limits, or return a reason for doubt."""
    one, other = _Truncation(first), _Truncation(second)
    if one.data.family is None or other.data.family is None:
        known, unknown = (one, other) if other.data.family is None else (other, one)
        digests = {each.unordered for each in unknown.data.columns.values()}
        if known.entries is not None and known.entries not in digests:
            return "one has points of entry, which are no column of the other."
        return ""
    other_entries = Incomparable(
        "different points of entry, and so are conditional on different events. Give both the "
        "same entry=."
    )
    if one.entries != other.entries:
        raise other_entries
    for side, sign in enumerate((1, -1)):
        loose, tight = sorted((one, other), key=lambda each: min(each.limits[side]))
        limit, own = min(tight.limits[side]), min(loose.limits[side])
        if loose.limits[side] & tight.limits[side] or sign * loose.support[side] >= limit:
            continue
        if side == 0 and (one.has_entry or other.has_entry):
            raise other_entries
        differ = (
            f"different {('lower', 'upper')[side]} limits of truncation, {sign * limit:g} and "
            f"{f'{sign * own:g}' if own > -math.inf else 'none'}. If the data was selected by a "
            "limit, truncate both families there."
        )
        if is_nested or own > -math.inf:
            raise Incomparable(differ)
        return f"they have {differ}"
    return ""


def compare_units(one: FittedData, other: FittedData, is_nested: bool) -> str:
    """Return a reason for doubt if a row has a probability in one fit and a density in another."""
    if None in (one.densities, other.densities) or one.densities == other.densities:
        return ""
    differ = (
        "a probability in one and a density in the other for the same rows, and a density depends "
        "on the unit of measurement. Give both the response as intervals, as in "
        "censored(y - 0.5, y + 0.5) for counts."
    )
    if is_nested:
        raise Incomparable(differ)
    return f"they have {differ}"


class _Truncation:
    """What a fit's rows are conditional on.

    Attributes:
        entries: The digest of the points of entry, if they differ by row and have an effect.
        limits: The lower limits and the negated upper ones. A mixture has one for each component.
    """

    def __init__(self, result: FitResult) -> None:
        assert result._fitted_data is not None
        self.data = result._fitted_data
        self.support, self.limits = (-math.inf, math.inf), [{-math.inf}, {-math.inf}]
        self.has_entry, self.entries = False, None
        if not isinstance(family := self.data.family, Family):
            return
        self.support = typical_support(family, result.params)
        self.limits = [_limits(family, side) for side in (0, 1)]
        if (entry := self.data.entry_range) and entry[1] > self.support[0]:
            self.has_entry = True
            if entry[0] < entry[1]:
                self.entries = self.data.columns[ENTRY].unordered
            else:  # one point for all the rows is a limit
                point = np.ceil(entry[0]) if family._definition.formulas.is_discrete else entry[0]
                self.limits[0] = {max(each, float(point)) for each in self.limits[0]}


def _limits(family: Any, side: int) -> set[float]:
    if not family._rebuild:
        return {-math.inf}
    wrapper, wrapped = family._rebuild
    if wrapper is mixture:
        return {limit for each in wrapped for limit in _limits(each, side)}
    if wrapper is truncated:
        own = family._definition.entries[side - 2] * (1, -1)[side]
        return {max(each, own) for each in _limits(wrapped[0], side)}
    return {min(each, 0.0) for each in _limits(wrapped[0], side)}  # it has a point mass at 0
