"""The search for other peaks, along a slice through a maximum in each coordinate."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.inference.search.maximizer import SearchResult
from probad.inference.search.refusals import unless_refused
from probad.modeling.objective import Objective
from probad.optim.bounds import after_step, derivatives_at

# A model of unknown shape is sliced if it has fewer rows than this, ...
_FEW_ROWS = 500
# ... or than this if Newton's plain steps failed on it.
_SOME_ROWS = 5000
_LONGEST_ARRAY = 6  # longer ones are taken for coefficients, which have one peak
_MOST_SLICES = 12
# Distances from the maximum, in standard errors given the other coordinates.
_COARSE: Array = np.geomspace(2, 512, 9)
_FINE = 2.0 ** np.arange(0.5, 12.1, 0.125)
_EVEN = np.arange(2.0, 600.0)
_LONGEST_LOG_STEP = 8.0  # in the u of a bounded coordinate
_ACROSS = (np.arange(128) + 0.5) / 128  # fractions of an interval
_STARTS_PER_SLICE, _STARTS_IF_RUGGED = 3, 8
_RUGGED, _CLOSE = 4, 20.0  # a slice is rugged if it has so many peaks, so near the top
_SPIKE_WIDTH, _SPIKE_GAIN = 10.0, 10.0  # a factor, and a gain that chance does not give
_OFF_BOUND = 0.05  # of the way from a bound to the start


def is_worth_slicing(objective: Objective, was_easy: bool) -> bool:
    """Tell whether other peaks are likely enough, or slices cheap enough, to look for them."""
    if objective.has_many_peaks is not None:
        return objective.has_many_peaks
    if objective.n_rows < (_FEW_ROWS if was_easy else _SOME_ROWS):
        return True
    # A position or a frequency is often confined to an interval. A fraction has one peak.
    ends = zip(objective.layout.lower.tolist(), objective.layout.upper.tolist(), strict=True)
    has_interval = any(b - a < math.inf and (a not in (-1, 0) or b != 1) for a, b in ends)
    return has_interval and objective.is_small


def is_spike(objective: Objective, peak: SearchResult, best: SearchResult) -> bool:
    """Tell whether a peak owes its height to a width that has shrunk onto a few close values.

    Any mixture has such peaks, which are no better a model than its singularities are.
    """
    has_shrunk = _SPIKE_WIDTH * (peak.x - objective.lower) < best.x - objective.lower
    is_sharp = np.abs(peak.hessian.diagonal()) > _SPIKE_WIDTH * np.abs(best.hessian.diagonal())
    return bool((has_shrunk & is_sharp).any()) and peak.value < best.value + _SPIKE_GAIN


def slice_values(objective: Objective, x: Array, index: int, positions: Array) -> Array:
    """Return the values with one coordinate of x at each position, or -inf where there is none."""
    points = np.tile(x, (positions.size, 1))
    points[:, index] = positions
    values = np.full(positions.size, -math.inf)
    with unless_refused():
        batch = objective.evaluate_batch(points)
        for at in range(positions.size):
            with unless_refused():  # the points beyond a refused one may be allowed
                values[at] = next(batch, -math.inf)
    return np.where(np.isfinite(values), values, -math.inf)


def starts_on_other_peaks(objective: Objective, best: SearchResult) -> Iterator[Array]:
    """Yield the highest local maxima of each slice, other than `best` itself."""
    sliced = objective.subsample() or objective
    # A signal of size 0 would hide the effect of its position.
    centre = objective.off_bounds(best.x, best.x + _OFF_BOUND * (objective.start - best.x))
    is_same = sliced is objective and not best.faults
    top = best.value if is_same else sliced.comparable_value(centre)
    errors = np.full(centre.size, math.nan)
    if best.cov_factor is not None:
        has_error = best.cov_factor.any(axis=1) & (best.hessian.diagonal() < 0)
        errors[has_error] = (-best.hessian.diagonal()[has_error]) ** -0.5
    spans = objective.layout.coordinate_spans().values()
    chosen = [index for span in spans if len(span) <= _LONGEST_ARRAY for index in span]
    for index in chosen[:_MOST_SLICES]:
        for position in _Slice(sliced, centre, top, index).peaks(errors[index], objective.is_small):
            yield np.where(np.arange(centre.size) == index, position, centre)


class _Slice:
    """The value along one coordinate, through the point `centre`, where it is `top`."""

    def __init__(self, objective: Objective, centre: Array, top: float, index: int) -> None:
        self._objective, self._centre, self._top, self._index = objective, centre, top, index
        self._here = centre[index]
        self._lower, self._upper = objective.lower[index], objective.upper[index]
        self._positions, self._values = np.array([self._here]), np.array([top])

    @np.errstate(all="ignore")
    def peaks(self, error: float, is_cheap: bool) -> Array:
        """Return where the highest other peaks are. `error` is the width of this one, or NaN."""
        sides = [side for side in (-1, 1) if error > 0 and self._may_rise_again(side * error)]
        if error > 0 and not sides:
            return np.zeros(0)
        for side in sides:
            self._add(self._positions_at(side * error, _FINE))
        if (width := self._upper - self._lower) < math.inf:
            self._add(self._lower + width * _ACROSS)
        peaks, most = self._local_maxima(), _STARTS_PER_SLICE
        if not is_cheap:  # only a close rival is worth a search
            depth = self._top - self._values[self._values > -math.inf].min(initial=self._top)
            peaks = peaks[self._values[peaks] >= self._top - 0.01 * depth]
        elif np.count_nonzero(self._values[peaks] > self._top - _CLOSE) >= _RUGGED:
            for side in sides:  # this peak is one of many, and the highest may be narrow
                self._add(self._positions_at(side * error, _EVEN))
            peaks, most = self._local_maxima(), _STARTS_IF_RUGGED
        return self._positions[peaks[:most]]

    def _may_rise_again(self, error: float) -> bool:
        """Tell whether one side is other than concave, at a few points."""
        if self._objective.has_many_peaks:
            return True
        positions = self._positions_at(error, _COARSE)
        drops = self._top - slice_values(self._objective, self._centre, self._index, positions)
        secants = np.diff(drops, prepend=0.0) / np.diff(_COARSE[: drops.size], prepend=0.0)
        return bool(
            (secants[1:] < 0.99 * secants[:-1]).any() or (drops < 0).any() or drops.size < 3
        )

    def _positions_at(self, error: float, multiples: Array) -> Array:
        """Return the positions at rising multiples of an error, taken in u."""
        if self._lower == -math.inf and self._upper == math.inf:
            return self._here + error * multiples
        slope = derivatives_at(self._here, self._lower, self._upper)[0]
        steps = error / slope * multiples
        steps = steps[np.abs(steps) < _LONGEST_LOG_STEP].tolist()
        return np.array([after_step(self._here, s, self._lower, self._upper) for s in steps])

    def _add(self, positions: Array) -> None:
        positions = positions[(self._lower < positions) & (positions < self._upper)]
        values = slice_values(self._objective, self._centre, self._index, positions)
        self._positions, kept = np.unique(np.append(self._positions, positions), return_index=True)
        self._values = np.append(self._values, values)[kept]

    def _local_maxima(self) -> NDArray[np.intp]:
        """Return the indices of the peaks but the centre's, from the highest down."""
        values, margin = self._values, 1e-6 + 1e-10 * abs(self._top)  # above a plateau's rounding
        padded = np.concatenate([[-math.inf], values, [-math.inf]])
        is_peak = (values > padded[:-2] + margin) & (values > padded[2:] + margin)
        peaks = np.flatnonzero(is_peak & (self._positions != self._here))
        return peaks[np.argsort(-values[peaks], kind="stable")]
