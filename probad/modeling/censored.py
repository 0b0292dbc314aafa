"""Values of which some are known only to lie between two ends."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from probad.errors import DataError
from probad.modeling.arrays import as_numbers, refuse_rows
from probad.modeling.data import Checked


class Censored:
    """Data for a family, with each value somewhere from `lower` to `upper`, ends included.

    Equal ends give an exact value. An open end is infinite or NaN, and a row with two NaNs is
    missing. Either argument may be one number for all rows.

        fit(weibull_min, Censored(time, np.where(died, time, np.inf)))
    """

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        self._indexes = [getattr(given, "index", None) for given in (lower, upper)]
        ends = _read_end(lower, "lower"), _read_end(upper, "upper")
        if ends[0].ndim == ends[1].ndim and (not ends[0].ndim or len(ends[0]) != len(ends[1])):
            raise DataError(
                "Censored needs a lower and an upper end for each row, "
                f"but they have the shapes {ends[0].shape} and {ends[1].shape}."
            )
        self.lower, self.upper = (np.array(end) for end in np.broadcast_arrays(*ends))
        refuse_rows(
            (self.lower > self.upper) | (self.lower == math.inf) | (self.upper == -math.inf),
            np.asarray,
            "Censored has no value between its ends",
            "lower must be at most upper, and an open end is -inf for lower and inf for upper.",
        )

    def __len__(self) -> int:
        return len(self.lower)

    def __repr__(self) -> str:
        return f"<Censored: {len(self)} rows, {(self.lower == self.upper).sum()} of them exact>"

    def _columns(self) -> dict[str, Checked]:
        """Both ends, with infinities for the open ones."""
        is_open = np.isnan(self.lower), np.isnan(self.upper)
        missing = "The censored value is missing (both ends are NaN)"
        refuse_rows(is_open[0] & is_open[1], np.asarray, missing, "Drop such rows.")
        return {
            "lower": Checked(np.where(is_open[0], -math.inf, self.lower), self._indexes[0]),
            "upper": Checked(np.where(is_open[1], math.inf, self.upper), self._indexes[1]),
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


def _read_end(given: Any, name: str) -> NDArray[np.float64]:
    if given is None or isinstance(given, list | tuple):  # where None is an open end
        objects = np.asarray(given, dtype=object)
        given = np.where(np.equal(objects, np.array(None)), math.nan, objects)
    values = as_numbers(given, f"Censored's {name}").astype(np.float64)
    if values.shape[1:] not in ((), (1,)):
        raise DataError(f"Censored's {name} must be one column, not of the shape {values.shape}.")
    return values.reshape(values.shape[:1])
