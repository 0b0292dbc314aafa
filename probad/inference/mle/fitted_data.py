"""What a fit's log-likelihood is of, in a form that can be saved and compared with another's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import NoneType
from typing import Any, Self

import numpy as np

from probad.backends.arguments import Column, Constant
from probad.backends.ragged import RaggedColumn
from probad.data.dataset import Data
from probad.data.digests import ColumnDigest, RowsDigest
from probad.inference.io.records import typed
from probad.modeling.density import Density


@dataclass(frozen=True)
class FittedData:
    """The digests of a fit's data. A model without rows has its arrays for `columns`.

    Attributes:
        responses: The columns that the model is a density of, or none if it does not say.
        weights, label_kind, labels: As in `RowsDigest`. `weights` is None without rows.
    """

    columns: Mapping[str, ColumnDigest]
    responses: tuple[str, ...] = ()
    weights: int | None = None
    label_kind: str = ""
    labels: int = 0

    @classmethod
    def of(cls, density: Density) -> Self:
        """Raises `DataError` if data that is read in place has been modified."""
        density.require_unchanged()
        data = density.data
        if density.nobs is None:
            return cls(_whole_arrays(data))
        names = [name for name, each in data.arguments.items() if isinstance(each, Column)]
        rows: RowsDigest = data.rows.digest()
        columns = dict(zip(names, rows.columns, strict=False))  # later ones only give a shape
        for name, each in data.arguments.items():
            if isinstance(each, RaggedColumn):
                columns[name] = ColumnDigest.of_ragged(each, data.weights)
        return cls(columns, tuple(density.responses), rows.weights, rows.label_kind, rows.labels)

    def encoded(self) -> dict[str, Any]:
        """Return the fields for JSON. Hashes are text, since many readers would round them."""
        columns = {
            name: {key: _as_text(value) for key, value in digest._asdict().items()}
            | {"ndim": digest.ndim}
            for name, digest in self.columns.items()
        }
        hashes = {"weights": _as_text(self.weights), "labels": _as_text(self.labels)}
        return vars(self) | hashes | {"columns": columns}

    @classmethod
    def decoded(cls, encoded: Mapping[str, Any]) -> Self:
        """Invert `encoded`. A bad field raises `KeyError`, `TypeError` or `ValueError`."""
        columns = {
            name: ColumnDigest(
                typed(each, "ndim", int),
                int(each["unordered"], 16),
                int(each["ordered"], 16),
                _optional_hash(each, "labelled"),
            )
            for name, each in typed(encoded, "columns", dict).items()
        }
        if not columns.keys() >= set(responses := typed(encoded, "responses", list)):
            raise ValueError("a response is not among the columns")
        labels = typed(encoded, "label_kind", str), int(encoded["labels"], 16)
        return cls(columns, tuple(responses), _optional_hash(encoded, "weights"), *labels)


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
