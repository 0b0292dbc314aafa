"""Reading the labels of `cluster`, which become a column of integers that are equal if they are."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from probad.data.columns import ParsedColumn
from probad.data.containers import row_labels
from probad.data.dask.columns import DaskColumn
from probad.data.groups.factorization import factorize
from probad.data.labels import as_label
from probad.errors import DataError

_ONE_FOR_EACH_ROW = "needs one label for each row"


def read_clusters(given: Any, label: str) -> ParsedColumn:
    """Parse labels of any type, which a `Location` has wrapped."""
    if isinstance(given, DaskColumn):
        column = given.labelled(label)
        assert isinstance(column, DaskColumn)
        parts = {"index": column.index, "collection": column.collection, "key": column.key}
        return _DaskClusters(label, column.values, **parts)
    return _factorized(given.values if isinstance(given, ParsedColumn) else given, label)[0]


@dataclass(eq=False, slots=True)
class _DaskClusters(DaskColumn):
    """Labels in partitions. Each is hashed, so that all the partitions give it the same number."""

    def parse(self, block: Any) -> ParsedColumn:
        column, levels = _factorized(block if self.key is None else block[self.key], self.label)
        if (levels := np.asarray(levels)).dtype.kind not in "bi":
            levels = np.fromiter(map(_number_of, levels), np.int64, len(levels))
        column.values = np.append(levels.astype(np.int64), 0)[column.values]  # a missing one is -1
        return column


def _factorized(given: Any, label: str) -> tuple[ParsedColumn, Any]:
    """Return each row's position among the distinct labels, and those labels."""
    is_list = isinstance(given, list | tuple)  # in which a tuple is one label
    try:
        codes, levels = factorize(np.fromiter(given, object, len(given)) if is_list else given)
    except TypeError as error:
        raise DataError(
            f"{label} {_ONE_FOR_EACH_ROW}, such as a number or text: {error}."
        ) from None
    if codes.shape[1:] not in ((), (1,)) or not codes.ndim:
        raise DataError(f"{label} {_ONE_FOR_EACH_ROW}, but has shape {codes.shape}.")
    null = (codes := codes.reshape(-1)) < 0
    return ParsedColumn(label, codes, null if null.any() else None, row_labels(given)), levels


def _number_of(level: Any) -> int:
    """Return a label's number. A missing value makes a partition's integers floats, so 1.0 is 1."""
    if isinstance(level, np.datetime64):  # whose unit may differ between partitions
        level = np.datetime_as_string(level, "auto")
    label = as_label(level)
    if isinstance(label, int) and abs(label) < 2**63:
        return label
    digest = hashlib.blake2b(str(label).encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
