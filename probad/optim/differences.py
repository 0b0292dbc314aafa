"""The Hessian of a log-density from differences of its exact gradient.

Steps are small fractions of a standard error, whatever the units. Directions of little curvature
are measured again along their own axes, and a curvature that two steps disagree on counts as 0.
"""

import math
from collections.abc import Callable

import numpy as np

from probad._typing import Array, Mask
from probad.optim.result import all_finite

Gradient = Callable[[Array], tuple[float, Array]]

_STEP = 2.5e-4  # in standard errors, given the other variables
_SLACK, _ROUGH_SLACK = 10.0, 100.0  # the factor by which a step may miss that
_FORWARD = 0.05  # a forward difference's step, as a fraction of that
_MOST_TRIES, _MOST_GROWTHS, _LARGEST_CHANGE = 12, 5, 1e3
# On a plateau a standard error is no guide, so a step is at most this fraction of a typical size.
_LONGEST = 1e-3
_FLAT = 100.0  # the factor by which that shortens the step, from which a variable counts as flat
_LEAST_ERROR = 1e-8  # of an entry of the scaled Hessian
_ACCURACY, _LEAST_ACCURACY = 1e-4, 0.02  # of an eigenvalue: that sought, and that which counts
_LONGEST_ON_AXIS = 0.03  # in standard errors
_ROUGH_EIGENVALUE = 1e-2
_FEWEST_FORWARD = 3  # variables, from which the Hessian's asymmetry measures its error


class DifferencedHessian:
    """A function that gives the value, the gradient and the Hessian, within some bounds.

    Attributes:
        scales: Each variable's standard error given the others, when last measured, or NaN.
        is_flat: The variables whose curvature was then negligible over their typical size.
    """

    def __init__(
        self,
        gradient: Gradient,
        beside: Callable[[Array, float], Array],
        lower: Array,
        upper: Array,
    ) -> None:
        """`beside` gives the gradient alone at a step from the last point, to a given accuracy."""
        self._gradient, self._beside, self._lower, self._upper = gradient, beside, lower, upper
        self.scales, self._smallest = np.full((2, lower.size), math.nan)
        self.is_flat = np.zeros(lower.size, bool)
        self._is_benign = True  # until forward differences have once been too poor

    def remember(self, hessian: Array) -> None:
        """Take the next steps from an estimate of the Hessian."""
        curvatures = np.abs(hessian.diagonal())
        np.power(curvatures, -0.5, out=self.scales, where=curvatures > 0)
        self._smallest = np.fmin(self._smallest, self.scales)

    @np.errstate(all="ignore")
    def __call__(
        self, x: Array, *, is_rough: bool = False, noise: float = 0.0
    ) -> tuple[float, Array, Array]:
        """`is_rough` asks only for a Hessian that is good enough to start a search.

        `noise` is an error that the value and the gradient are known to have. It lengthens steps.
        """
        value, gradient = self._gradient(x)
        if not (x.size and all_finite(value, gradient)):
            return value, gradient, np.full((x.size, x.size), math.nan)
        if is_rough or (self._is_benign and x.size >= _FEWEST_FORWARD and not noise):
            fraction, slack = (1.0, _ROUGH_SLACK) if is_rough else (_FORWARD, _SLACK)
            hessian, chosen, error = self._by_columns(x, gradient, fraction, slack, is_forward=True)
            least = (
                _ROUGH_EIGENVALUE if is_rough else max(error, _FORWARD * _STEP / _SLACK) / _ACCURACY
            )
            if (
                chosen.all()
                and np.abs(np.linalg.eigvalsh(self._scaled(hessian, chosen))).min() > least
            ):
                return value, gradient, hessian
            self._is_benign = False
        fraction = max(min(math.cbrt(noise), _LONGEST_ON_AXIS) / _STEP, 1.0)
        hessian, chosen, error = self._by_columns(x, gradient, fraction, _SLACK, is_forward=False)
        if np.count_nonzero(chosen) > 1:
            scaled = self._refined(
                x, chosen, self._scaled(hessian, chosen), max(error, _LEAST_ERROR)
            )
            hessian[np.ix_(chosen, chosen)] = scaled / np.outer(*[self.scales[chosen]] * 2)
        return value, gradient, hessian

    def _by_columns(
        self, x: Array, gradient: Array, fraction: float, slack: float, is_forward: bool
    ) -> tuple[Array, Mask, float]:
        """Return the Hessian, the variables with room and curvature, and its error in those."""
        columns, steps = np.empty((x.size, x.size)), np.empty(x.size)
        for k in range(x.size):
            columns[:, k], steps[k] = self._column(x, gradient, k, fraction, slack, is_forward)
        if not np.isfinite(columns).all():
            return columns, np.zeros(x.size, bool), math.inf
        # Of the two estimates of an entry, that from the relatively longer step has less noise.
        lengths = steps * np.sqrt(np.abs(columns.diagonal())) + 1e-300
        half = columns * (lengths / (lengths + lengths[:, None]))
        self.is_flat = lengths < fraction * _STEP / (_FLAT * _SLACK)
        # Beside a bound a gradient may be mostly rounding, which must not spoil the other entries.
        least_room = np.fmax(_SLACK * steps, _LONGEST_ON_AXIS * self.scales)
        chosen = ~self.is_flat & (self._room(x) > least_room)
        return (
            half + half.T,
            chosen,
            float(np.abs(self._scaled(columns - columns.T, chosen)).max(initial=0)),
        )

    def _scaled(self, matrix: Array, chosen: Mask) -> Array:
        return matrix[np.ix_(chosen, chosen)] * np.outer(*[self.scales[chosen]] * 2)

    @np.errstate(all="ignore")
    def product(self, x: Array, direction: Array) -> tuple[Array, Array]:
        """Return the gradient, and the product of the Hessian with a direction."""
        if np.isnan(self.scales).any():
            self(x)
        gradient, length = self._gradient(x)[1], np.linalg.norm(direction / self.scales)
        if not length > 0:
            return gradient, direction * length
        step = min(_STEP / float(length), 0.5 * float(np.nanmin(self._room(x) / np.abs(direction))))
        return gradient, self._central(x, step * direction) / step

    def _room(self, x: Array) -> Array:
        return np.minimum(x - self._lower, self._upper - x)

    def _central(self, x: Array, move: Array) -> Array:
        return 0.5 * np.subtract(
            *(self._beside(each, _ACCURACY * _STEP) for each in (x + move, x - move))
        )

    def _column(
        self, x: Array, gradient: Array, index: int, fraction: float, slack: float, is_forward: bool
    ) -> tuple[Array, float]:
        """Return one column and its step, which is changed until it suits the curvature."""
        size, target = abs(x[index]), fraction * _STEP
        longest = 0.25 * (self._upper[index] - self._lower[index])
        if is_known := not math.isnan(scale := self.scales[index]):
            longest = min(longest, fraction * _LONGEST * max(size, 30 * self._smallest[index]))
        else:
            scale = 0.1 * min(max(size, 1.0), self._room(x)[index] or math.inf)
        accuracy = _ACCURACY * target * (slack / _SLACK) ** 2
        shortest, step, growths = 1e3 * np.spacing(size), target * scale, 0
        for _ in range(_MOST_TRIES):
            step = max(min(step, longest), shortest)
            column = self._difference(x, gradient, index, step, is_forward, accuracy)
            if not np.isfinite(column).all():
                wanted = longest = step / _LARGEST_CHANGE
            elif column[index]:
                scale = abs(column[index]) ** -0.5
                wanted = target * scale
            else:  # the step was lost to rounding, unless other entries show it
                is_shown = (np.abs(column) * step > 1e-9 * np.abs(gradient)).any()
                wanted = step if is_shown or is_known else math.inf
            wanted = max(min(wanted, longest), shortest)
            growths += wanted > step
            if step / slack <= wanted <= step * slack or growths > _MOST_GROWTHS:
                break
            step = float(np.clip(wanted, step / _LARGEST_CHANGE**2, step * _LARGEST_CHANGE))
        self.scales[index] = scale
        self._smallest[index] = np.fmin(self._smallest[index], scale)
        return column, step

    def _difference(
        self, x: Array, gradient: Array, index: int, step: float, is_forward: bool, accuracy: float
    ) -> Array:
        """Take a forward or a central difference, or beside a bound one of second order."""

        def slope(offset: float) -> Array:
            moved = x.copy()
            moved[index] += offset
            if not self._lower[index] < moved[index] < self._upper[index]:
                return np.full(x.size, math.nan)
            return (self._beside(moved, accuracy) - gradient) / (moved[index] - x[index])

        ahead = slope(step)
        if is_forward and np.isfinite(ahead).all():
            return ahead
        if np.isfinite(behind := slope(-step)).all():
            return (
                0.5 * (ahead + behind)
                if np.isfinite(ahead).all()
                else 2 * behind - slope(-2 * step)
            )
        return 2 * ahead - slope(2 * step) if np.isfinite(ahead).all() else ahead

    def _refined(self, x: Array, chosen: Mask, scaled: Array, error: float) -> Array:
        """Measure again along each axis whose eigenvalue is not far above the entries' error."""
        values, axes = np.linalg.eigh(scaled)
        if not (is_weak := np.abs(values) * _ACCURACY < error).any():
            return scaled
        scales, strong = self.scales[chosen], axes[:, ~is_weak]
        directions = np.zeros((x.size, is_weak.sum()))
        directions[chosen] = scales[:, None] * axes[:, is_weak]

        def reduced(direction: Array, step: float) -> tuple[Array, Array]:
            """Return the product's part along the strong axes, and the rest along the weak ones."""
            product = scales * self._central(x, step * direction)[chosen] / step
            return product @ strong, product @ axes[:, is_weak]

        across, within = np.zeros((strong.shape[1], is_weak.sum())), np.zeros((is_weak.sum(),) * 2)
        steps, is_real = np.zeros(is_weak.sum()), np.zeros(is_weak.sum(), bool)
        for k, (direction, value) in enumerate(zip(directions.T, values[is_weak], strict=True)):
            longest = 0.5 * np.nanmin(self._room(x) / np.abs(direction))
            step, least = min(_STEP / math.sqrt(max(abs(value), error)), longest / 4), math.inf
            for _ in range(_MOST_GROWTHS):
                short, long = reduced(direction, step), reduced(direction, 4 * step)
                first, second = (
                    own[k] - out @ (out / values[~is_weak]) for out, own in (short, long)
                )
                if (mismatch := abs(first - second) / abs(second)) < least:
                    across[:, k], within[:, k], steps[k], least = *short, step, mismatch
                measured = 4 * step * math.sqrt(abs(second))
                if not (
                    least > _ACCURACY and measured < _LONGEST_ON_AXIS / 4 and 16 * step < longest
                ):
                    break
                step = min(step * min(_LONGEST_ON_AXIS / (measured or 1e-9), 100.0), longest / 4)
            is_real[k] = least < _LEAST_ACCURACY
        within *= steps / (steps + steps[:, None] + 1e-300)
        explained = across.T @ (across / values[~is_weak, None])
        within = explained + (within + within.T - explained) * np.outer(is_real, is_real)
        basis = np.hstack([strong, axes[:, is_weak]])
        return basis @ np.block([[np.diag(values[~is_weak]), across], [across.T, within]]) @ basis.T
