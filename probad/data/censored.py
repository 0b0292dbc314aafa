"""Values of which some are known only to lie between two ends."""

import math
import sys
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probad.data.alignment import common_index
from probad.data.arrays import Reading
from probad.data.dask.columns import dask_ends, read_any_column
from probad.data.rows import RowNames
from probad.errors import DataError

CENSORED_LABEL = "The censored value"


class Censored:
    """Data for a family, with each value somewhere from `lower` to `upper`, ends included.

    Equal ends give an exact value. An open end is infinite, NaN, null or masked, and a row with
    two NaNs is missing. Either argument may be one number for all rows.

        fit(weibull_min, Censored(time, np.where(died, time, np.inf)))
    """

    lower: NDArray[np.float64]
    upper: NDArray[np.float64]

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        readings = _read_end(lower, "lower"), _read_end(upper, "upper")
        self._dask = dask_ends(*readings)
        if self._dask:  # each partition becomes a Censored of its own
            self.lower, self.upper = cast(Any, (lower, upper))
            return
        self._index = common_index({each.label: each.index for each in readings})
        ends = [each.with_nan() for each in readings]
        if ends[0].ndim == ends[1].ndim and (not ends[0].ndim or len(ends[0]) != len(ends[1])):
            raise DataError(
                "Censored needs a lower and an upper end for each row, "
                f"but they have the shapes {ends[0].shape} and {ends[1].shape}."
            )
        self.lower, self.upper = (np.array(end, float) for end in np.broadcast_arrays(*ends))
        RowNames(self._index).refuse(
            (self.lower > self.upper) | (self.lower == math.inf) | (self.upper == -math.inf),
            np.asarray,
            "Censored has no value between its ends",
            "lower must be at most upper, and an open end is -inf for lower and inf for upper.",
        )

    def __len__(self) -> int:
        return len(self.lower if np.ndim(self.lower) else self.upper)

    def __repr__(self) -> str:
        if self._dask:
            return "<Censored: Dask data>"
        return f"<Censored: {len(self)} rows, {(self.lower == self.upper).sum()} of them exact>"

    def _columns(self) -> dict[str, Reading]:
        """Both ends, with infinities for the open ones."""
        if self._dask:
            return self._dask
        missing = np.isnan(self.lower) & np.isnan(self.upper)
        null, label = missing if missing.any() else None, CENSORED_LABEL
        ends = {"lower": (self.lower, -math.inf), "upper": (self.upper, math.inf)}
        return {
            name: Reading(label, np.where(np.isnan(end), far, end), null, self._index, is_ends=True)
            for name, (end, far) in ends.items()
        }


def as_censored(data: Any, has_weights: bool) -> Censored | None:
    """Ours, or SciPy's `CensoredData` as ours. None for any other data."""
    if isinstance(data, Censored):
        return data
    stats = sys.modules.get("scipy.stats")  # whoever holds one of its objects has imported it
    if stats is None or not isinstance(data, stats.CensoredData):
        return None
    if has_weights:
        raise DataError(
            "scipy.stats.CensoredData sorts its rows by their kind, so weights cannot be matched "
            "to them. Use probad.Censored(lower, upper)."
        )
    exact, left, right, between = data._uncensored, data._left, data._right, data._interval
    return Censored(
        np.concatenate([exact, np.full(len(left), -math.inf), right, between[:, 0]]),
        np.concatenate([exact, left, np.full(len(right), math.inf), between[:, 1]]),
    )


def _read_end(given: Any, name: str) -> Reading:
    reading = read_any_column(given, f"Censored's {name}")
    if reading.values.ndim > 1:
        raise DataError(
            f"{reading.label} must be one column, not of the shape {reading.values.shape}."
        )
    return reading
