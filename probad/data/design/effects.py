"""The fitted design of a formula's random effects, and its value for some rows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Predictor
from probad.backends.design import DenseBlock, IndexedBlock, InterceptBlock
from probad.backends.design_matrix import sparse_matrix
from probad.data.checked_rows import FORMULA_COLUMN
from probad.data.design.design import Design
from probad.data.design.expressions import Variables
from probad.data.design.factors import Factor, Levels
from probad.data.design.summaries import NamedRows
from probad.data.design.syntax import GroupTerms
from probad.data.groups.levels import read_levels
from probad.data.labels import AxisLabels
from probad.errors import DataError

Codes = NDArray[np.integer]

_MOST_TERMS = 100  # each has a dense column, and a row of the correlation matrix
_FEW_CORRELATIONS = 45  # which may be fixed, or have a prior, whatever the number of rows


@dataclass(frozen=True, eq=False)
class GroupLevels:
    """The combinations of some columns' levels that occur, with the first column varying slowest.

    Attributes:
        of_columns: The levels of each column.
        pairs: For each column after the first, the sorted `_paired` codes that occur, of the
            combination of the earlier columns and of its own level.
        labels: That of each combination, such as "north:3".
    """

    of_columns: tuple[Levels, ...]
    pairs: tuple[Codes, ...]
    labels: Levels

    @classmethod
    def of(cls, factors: Sequence[Factor]) -> Self:
        """Find the combinations in some factors. The first has no unused level."""
        import pandas as pd

        codes, pairs = factors[0].codes, []
        labels: Sequence[Any] = factors[0].levels
        for factor in factors[1:]:
            codes, found = pd.factorize(_paired(codes, factor.codes, factor.levels), sort=True)
            outer, inner = np.divmod(found, len(factor.levels))
            labels = _texts(labels)[outer] + ":" + _texts(factor.levels)[inner]
            pairs.append(found)
        return cls(tuple(each.levels for each in factors), tuple(pairs), tuple(labels))

    def codes(self, factors: Sequence[Factor]) -> Codes:
        """Return each row's position among the combinations, or -1 if it has another."""
        import pandas as pd

        codes, *others = map(_codes_among, factors, self.of_columns)
        for own, levels, pairs in zip(others, self.of_columns[1:], self.pairs, strict=True):
            codes = pd.Index(pairs).get_indexer(_paired(codes, own, levels))
        return codes


@dataclass(frozen=True, eq=False)
class EffectRows:
    """The part of a predictor that one group's effects give, in some rows.

    Attributes:
        shape: That of the effects, (levels, terms).
        codes: Each row's level, or -1 for one that the fit did not see.
        covariates: The (rows, terms) values that multiply the effects. None for a lone intercept.
        unseen: The labels of the levels that the fit did not see.
        unseen_codes: Each row's position among those, or -1. None if there are none.
    """

    shape: tuple[int, int]
    codes: Codes
    covariates: Array | None
    unseen: Levels = ()
    unseen_codes: Codes | None = None

    @property
    def values(self) -> Array:
        """The `covariates`, with ones for a lone intercept."""
        return np.ones((len(self.codes), 1)) if self.covariates is None else self.covariates

    def block(self) -> IndexedBlock:
        """Return the design of the effects in C order. A row of an unseen level has no entries."""
        (levels, terms), codes, values = self.shape, self.codes, self.covariates
        if terms == 1:
            return IndexedBlock(codes, levels, None if values is None else values[:, 0])
        positions = np.empty((len(codes), terms), np.intp)
        for term, column in enumerate(positions.T):
            np.maximum(codes * terms + term, -1, out=column)
        return IndexedBlock(positions, levels * terms, values)

    def take(self, rows: Any) -> Self:
        """Select rows by a slice, a mask or their positions."""
        arrays = {name: getattr(self, name) for name in ("codes", "covariates", "unseen_codes")}
        return replace(self, **{name: a[rows] for name, a in arrays.items() if a is not None})


@dataclass(frozen=True, eq=False)
class EffectDesign:
    """The levels of a group and the terms that vary between them, without any rows.

    Attributes:
        designs: That of each bar's left side.
        sizes: The number of terms in each run of them that may be correlated.
    """

    group: GroupTerms
    levels: GroupLevels
    designs: tuple[Design, ...]
    sizes: tuple[int, ...]

    @classmethod
    def fit(cls, group: GroupTerms, data: NamedRows) -> Self:
        """Fit the design to rows in memory."""
        levels = GroupLevels.of(_factors(group, data.names.variables(data.rows.columns)))
        if len(levels.labels) < 2:
            raise DataError(
                f"The group {group.text} has only one level in the rows that are used, "
                f"{levels.labels[0]!r}, so it has no variance to estimate. Remove it from the "
                "formula."
            )
        designs = tuple(Design.fit(bar.side, data) for bar in group.bars)
        sizes: list[int] = []
        for bar, design in zip(group.bars, designs, strict=True):
            sizes += [design.size] if bar.is_correlated else [1] * design.size
        if sum(sizes) > _MOST_TERMS:
            raise DataError(
                f"Each level of the group {group.text} would have {sum(sizes)} effects, and the "
                f"most is {_MOST_TERMS}. The group goes after the bar. For a factor f with many "
                f"levels inside it, write (1 | {group.text}:f)."
            )
        count, rows = sum(size * (size - 1) // 2 for size in sizes), data.rows.n_rows
        if count > max(rows, _FEW_CORRELATIONS):
            raise DataError(
                f"The {sum(sizes)} effects of each level of the group {group.text} would have "
                f"{count:,} correlations, which {rows:,} rows cannot determine. The group goes "
                "after the bar. For effects without correlations, write ||."
            )
        return cls(group, levels, designs, tuple(sizes))

    def names(self) -> list[str]:
        """Return the names of the columns and constants that it reads."""
        return [*self.group.columns, *itertools.chain(*(each.names() for each in self.designs))]

    def level_labels(self) -> AxisLabels:
        return AxisLabels(self.levels.labels, self.group.text)

    def term_labels(self) -> list[str]:
        return [label for design in self.designs for label in design.labels()]

    def require_suitable(self, data: NamedRows) -> None:
        """Raise unless new rows have terms like the fitted ones, and labels of the same kind."""
        for design in self.designs:
            design.require_suitable(data)
        factors = _factors(self.group, data.names.variables(data.rows.columns))
        for name, new, old in zip(self.group.columns, factors, self.levels.of_columns, strict=True):
            was_text, is_text = (
                {isinstance(each, str) for each in own} for own in (old, new.levels)
            )
            if is_text and is_text.isdisjoint(was_text):  # or else every level would pass for new
                raise DataError(
                    f"The group {name} had labels such as {old[0]!r} in the fit, but has "
                    f"{new.levels[0]!r}. Text never equals a number."
                )

    def rows(self, variables: Variables) -> EffectRows:
        """Return the design of some rows."""
        factors = _factors(self.group, variables)
        codes, shape = self.levels.codes(factors), (len(self.levels.labels), sum(self.sizes))
        covariates = None
        if not self.group.is_lone_intercept:
            blocks = [block for each in self.designs for block in each.predictor(variables).blocks]
            covariates = _dense(Predictor(blocks), len(codes))
        if not (is_unseen := codes < 0).any():
            return EffectRows(shape, codes, covariates)
        own = [_in_rows(each, is_unseen) for each in factors]
        unseen, unseen_codes = GroupLevels.of(own), np.full(len(codes), -1)
        unseen_codes[is_unseen] = unseen.codes(own)
        return EffectRows(shape, codes, covariates, unseen.labels, unseen_codes)


def _factors(group: GroupTerms, variables: Variables) -> list[Factor]:
    """Return a group's columns. One that another term uses too was read as numbers."""
    factors = []
    for name in group.columns:
        if not isinstance(given := variables[name], Factor):
            label = f"{FORMULA_COLUMN} {name!r}"
            if given.ndim != 1:
                raise DataError(f"{label} must have one label in each row, not {given.shape[1:]}.")
            column = read_levels(np.asarray(given), label)
            given = Factor(column.values, column.levels or ())
        factors.append(given)
    return factors


def _paired(outer: Codes, inner: Codes, inner_levels: Levels) -> Codes:
    return np.where((outer | inner) < 0, -1, outer * len(inner_levels) + inner)


def _texts(labels: Sequence[Any]) -> NDArray[np.object_]:
    return np.array(list(map(str, labels)), dtype=object)


def _codes_among(factor: Factor, levels: Levels) -> Codes:
    is_same = factor.levels is levels or factor.levels == levels
    return factor.codes if is_same else factor.positions_in(levels)[factor.codes]


def _in_rows(factor: Factor, rows: NDArray[np.bool_]) -> Factor:
    """Return a factor in some of its rows, with only the levels that those have."""
    used, codes = np.unique(factor.codes[rows], return_inverse=True)
    return Factor(codes, tuple(map(factor.levels.__getitem__, used)))


def _dense(predictor: Predictor, n_rows: int) -> Array:
    matrix, start = np.empty((n_rows, predictor.size)), 0
    for block in predictor.blocks:
        own = matrix[:, start : (start := start + block.size)]
        if isinstance(block, InterceptBlock):
            own[:] = 1.0
        elif isinstance(block, DenseBlock):
            own[:] = np.asarray(block.values).reshape(own.shape)
        else:
            own[:] = sparse_matrix(Predictor([block.mapped(np.asarray)]), n_rows).toarray()
    return matrix
