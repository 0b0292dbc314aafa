"""What a fit's log-likelihood is of, in a form that can be saved and compared with another's."""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import NoneType
from typing import Any, Self

import numpy as np

from probad.backends.arguments import Column, Constant
from probad.backends.ragged import RaggedColumn
from probad.data.checked_rows import RowBlock
from probad.data.dataset import Data
from probad.data.digests import ColumnDigest, RowsDigest, design_digest
from probad.data.references import column_extremes
from probad.distributions._core.family import Family
from probad.distributions._core.vector_family import VectorFamily
from probad.inference.io.records import decode_family, encode_family, typed
from probad.modeling.density import Density
from probad.modeling.regression.description import ENTRY
from probad.modeling.regression.specification import coefficients_of


@dataclass(frozen=True)
class FittedData:
    """The digests of a fit's data. A model without rows has its arrays for `columns`.

    Attributes:
        responses: The columns that the model is a density of, or none if it does not say.
        weights, label_kind, labels: As in `RowsDigest`. `weights` is None without rows.
        family: That of the responses, in a regression too.
        densities: The number of rows whose likelihood is a density, and not a probability.
        entry_range: The least and the greatest point of entry, if the rows have any.
        groups: The columns whose levels a latent variable has, which are no responses.
        designs: Under REML, that of the integrated coefficients on each scale, such as "log".
            It is empty unless formulas give them all.
    """

    columns: Mapping[str, ColumnDigest]
    responses: tuple[str, ...] = ()
    weights: int | None = None
    label_kind: str = ""
    labels: int = 0
    family: Family | VectorFamily | None = None
    densities: int | None = None
    entry_range: tuple[float, ...] = ()
    groups: tuple[str, ...] = ()
    designs: Mapping[str, ColumnDigest] = field(default_factory=dict)

    @classmethod
    def of(cls, density: Density, restricted: Collection[str] = ()) -> Self:
        """Raises `DataError` if data that is read in place has been modified.

        `restricted` are the parameters that REML integrated out.
        """
        density.require_unchanged()
        groups, designs = density.grouping_columns(), _designs(density, restricted)
        return replace(cls._of_rows(density), groups=groups, designs=designs)

    @classmethod
    def _of_rows(cls, density: Density) -> Self:
        data = density.data
        if density.nobs is None:
            return cls(_whole_arrays(data))
        names = [name for name, each in data.arguments.items() if isinstance(each, Column)]
        rows: RowsDigest = data.rows.digest()
        columns = dict(zip(names, rows.columns, strict=False))  # later ones only give a shape
        for name, each in data.arguments.items():
            if isinstance(each, RaggedColumn):
                columns[name] = ColumnDigest.of_ragged(each, data.weights)
        found = cls(columns, tuple(density.responses), rows.weights, rows.label_kind, rows.labels)
        regression = density.regression
        if (family := regression.family if regression else density.family) is None:
            return found
        densities, entry_range = 0, tuple[float, ...]()
        if isinstance(family, Family) and not (formulas := family._definition.formulas).is_discrete:
            ends = list(map(names.index, found.responses))
            count = functools.partial(_count_densities, ends, formulas.has_atom)
            densities = sum(data.rows.summarise(count))
        if regression and regression.state.specification.entry is not None:
            at = names.index(ENTRY)
            entry_range = column_extremes(data.rows, at, Column(data.rows.columns[at]))
        return replace(found, family=family, densities=densities, entry_range=entry_range)

    def encoded(self) -> dict[str, Any]:
        """Return the fields for JSON. Hashes are text, since many readers would round them."""
        digests = {"columns": _encode(self.columns), "designs": _encode(self.designs)}
        hashes = {"weights": _as_text(self.weights), "labels": _as_text(self.labels)}
        return vars(self) | hashes | digests | {"family": encode_family(self.family)}

    @classmethod
    def decoded(cls, encoded: Mapping[str, Any]) -> Self:
        """Invert `encoded`. A bad field raises `KeyError`, `TypeError` or `ValueError`."""
        encoded = {"groups": [], "designs": {}, **encoded}
        columns, designs = (_decode(typed(encoded, key, dict)) for key in ("columns", "designs"))
        if not columns.keys() >= set(responses := typed(encoded, "responses", list)):
            raise ValueError("a response is not among the columns")
        labels = typed(encoded, "label_kind", str), int(encoded["labels"], 16)
        found = cls(columns, tuple(responses), _optional_hash(encoded, "weights"), *labels)
        found = replace(found, groups=tuple(typed(encoded, "groups", list)), designs=designs)
        if encoded.get("family") is None:
            return found
        entry_range = tuple(map(float, typed(encoded, "entry_range", list)))
        if entry_range and (len(entry_range) != 2 or ENTRY not in columns):
            raise ValueError("the points of entry are not among the columns")
        family, densities = decode_family(encoded["family"]), typed(encoded, "densities", int)
        return replace(found, family=family, densities=densities, entry_range=entry_range)


def _designs(density: Density, restricted: Collection[str]) -> dict[str, ColumnDigest]:
    """Digest the columns whose coefficients REML integrated out, by the scale that they are on."""
    links = density.regression.state.links if density.regression else {}
    names = [name for name in links if coefficients_of(name) in restricted]
    if not (density.regression and names and len(names) == len(restricted)):
        return {}
    rows, by_scale = density.regression.without_effects().fitted_rows(), defaultdict(list)
    for name in names:
        is_fixed = density.layout.parameters[coefficients_of(name)].is_constant()
        is_linked_already = links[name].name == "identity" and name in ("log_mu", "logit_p")
        scale = name.partition("_")[0] if is_linked_already else links[name].name
        by_scale[scale].append(rows.design(name)[:, np.flatnonzero(~is_fixed)])
    return {scale: design_digest(own, rows.index) for scale, own in by_scale.items()}


def _encode(digests: Mapping[str, ColumnDigest]) -> dict[str, Any]:
    return {
        name: {key: _as_text(value) for key, value in each._asdict().items()} | {"ndim": each.ndim}
        for name, each in digests.items()
    }


def _decode(encoded: Mapping[str, Any]) -> dict[str, ColumnDigest]:
    return {
        name: ColumnDigest(
            typed(each, "ndim", int),
            int(each["unordered"], 16),
            int(each["ordered"], 16),
            _optional_hash(each, "labelled"),
        )
        for name, each in encoded.items()
    }


def _count_densities(ends: Sequence[int], has_atom: bool, rows: RowBlock) -> int:
    """Count the rows with weight whose value is exact, and is not that of a point mass."""
    lower, upper = (np.asarray(rows.columns[ends[k]]).ravel() for k in (0, -1))
    is_density = (lower == upper) & ((lower != 0) | (not has_atom))
    has_weight = True if rows.weights is None else np.asarray(rows.weights) > 0
    return int(np.count_nonzero(is_density & has_weight))


def _whole_arrays(data: Data) -> dict[str, ColumnDigest]:
    """Digest the arrays that a function was given, or its numbers if it has no arrays."""
    given = {
        label: array
        for name in data.given_names
        if isinstance(argument := data.arguments[name], Constant)
        for label, array in _leaves(name, argument.value)
        if array.size
    }
    arrays = {name: array for name, array in given.items() if array.ndim} or given
    return {name: ColumnDigest.of(np.atleast_1d(array)) for name, array in arrays.items()}


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _leaves(f"{name}[{index}]", item)
    elif value is not None:
        yield name, np.asarray(value)


def _as_text(number: int | None) -> str | None:
    return None if number is None else f"{number:x}"


def _optional_hash(encoded: Mapping[str, Any], key: str) -> int | None:
    text = typed(encoded, key, str, NoneType)
    return None if text is None else int(text, 16)
