"""Categorical values in a formula, and the columns that contrasts make of their levels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.data.labels import as_label
from probad.data.names import listing

Levels = tuple[Any, ...]

_MOST_DENSE_LEVELS = 200


@dataclass(frozen=True, eq=False)
class Factor:
    """Each row's position among `levels`, with the contrasts and order that a formula asks for."""

    codes: NDArray[np.integer]
    levels: Levels
    contrasts: Any = None
    order: Levels | None = None

    def isin(self, levels: Iterable[Any]) -> NDArray[np.bool_]:
        wanted = set(levels)
        return np.array([level in wanted for level in self.levels], dtype=bool)[self.codes]

    def equals_any(self, values: Sequence[Any]) -> NDArray[np.bool_]:
        """Return `isin` for values in a formula. Text never equals a number, so that is refused."""
        kinds = {isinstance(level, str) for level in self.levels}
        for value in values:
            if isinstance(value, str) not in kinds:
                raise ValueError(f"it compares {value!r} with levels such as {self.levels[0]!r}")
        return self.isin(values)

    def positions_in(self, levels: Levels) -> NDArray[np.intp]:
        """Return the position of each of its levels among others, or -1."""
        return _positions(self.levels, levels)


def _positions(wanted: Levels, among: Iterable[Any]) -> NDArray[np.intp]:
    positions = {level: k for k, level in enumerate(among)}
    return np.array([positions.get(level, -1) for level in wanted], dtype=np.intp)


def as_factor(values: Any, contrasts: Any = None, *, levels: Iterable[Any] | None = None) -> Factor:
    """Implement `C`, which makes a level of each distinct number, or amends a factor."""
    if not isinstance(values, Factor):
        import pandas as pd

        if np.ndim(values) != 1:
            raise ValueError("a factor needs one value in each row")
        codes, found = pd.factorize(np.asarray(values), sort=True, use_na_sentinel=False)
        if not np.isfinite(found).all():
            raise ValueError(f"it would have the level {found[~np.isfinite(found)][0]}")
        values = Factor(codes, tuple(map(as_label, found)))
    if contrasts is None:
        contrasts = values.contrasts
    elif values.contrasts is not None:
        raise ValueError("it sets the contrasts twice. To order the levels, use levels=[...]")
    order = values.order if levels is None else tuple(map(as_label, levels))
    return replace(values, contrasts=contrasts, order=order)


def merge_levels(parts: Sequence[Levels]) -> Levels:
    """Return the levels of all partitions. If they differ, each partition sorted its own."""
    return parts[0] if len(set(parts)) == 1 else tuple(sorted(set().union(*parts)))


class Contrasts(NamedTuple):
    """A factor's columns. A level has a 1 in one of them (-1 for none), or a row of a matrix."""

    suffixes: list[str]  # of the columns' labels
    column_of_level: NDArray[np.intp] | None = None
    matrix: Array | None = None


def code_levels(levels: Levels, given: Any, is_reduced: bool) -> Contrasts:
    """Apply formulaic's contrasts. They lose a column if other terms already span a constant."""
    from formulaic.transforms import contrasts as library

    given = library.TreatmentContrasts() if given is None else given
    given = given() if callable(given) else given
    if isinstance(given, list | dict):
        given = library.CustomContrasts(given)
    if not isinstance(given, library.Contrasts):
        raise ValueError(f"{given!r} is not a contrast, such as Treatment({levels[0]!r}) or Sum")
    is_treatment = isinstance(given, library.TreatmentContrasts)
    if is_treatment and given.base is not library.UNSET and given.base not in levels:
        known = listing(map(repr, levels))
        raise ValueError(f"the baseline {given.base!r} is not among its levels: {known}")
    if not is_reduced:  # as in R, whatever the contrasts
        return Contrasts([f"[{level}]" for level in levels], np.arange(len(levels)))
    names, form = given.get_coding_column_names(list(levels)), given.get_factor_format(levels)
    suffixes = [form.format(name="", field=name) for name in names]
    if is_treatment:
        return Contrasts(suffixes, _positions(levels, names))
    if len(levels) > _MOST_DENSE_LEVELS:
        raise ValueError(
            f"these contrasts need a dense column for each of its {len(levels)} levels, and the "
            f"most is {_MOST_DENSE_LEVELS}. The default contrasts take any number"
        )
    matrix = np.asarray(given.get_coding_matrix(list(levels)), dtype=np.float64)
    return Contrasts(suffixes, matrix=matrix)
