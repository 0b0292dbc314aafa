"""The interface between a model and the code that maximises, diagnoses and profiles it."""

import abc
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from probad._caching import cached_property
from probad._typing import Array, Indices, Mask
from probad.distributions._core.parameters import FamilyParameter
from probad.engine.selfcheck import WrongDerivativeError
from probad.modeling.layout import Layout
from probad.optim.bounds import BoundsTransform


class SparseMatrix(Protocol):
    """The part of a SciPy sparse array that a Hessian needs."""

    def __matmul__(self, vector: Array, /) -> Array: ...
    def toarray(self) -> Array: ...


Hessian = Array | SparseMatrix


class CovarianceBlock(NamedTuple):
    """The coordinates of some deviations, and of the partial correlations among them, row by row.

    `entries` has the correlations' positions in theta, with the deviations' on its diagonal.
    """

    deviations: Indices
    correlations: Indices
    entries: Indices


class Objective(abc.ABC):
    """A log-density to be maximised, in coordinates x that each lie between their own bounds.

    A subclass must give `hessian`. Everything else has a default, which it overrides if it has
    something faster or more to offer. By default x is theta, the flat vector of free parameters
    that `layout` describes. A `Parameterization` gives an objective other coordinates.

    Attributes:
        start, lower, upper: The starting point and the bounds, in x.
        has_given_start: Whether the user chose the start, and so is told if it has to be moved.
        other_starts: More values of theta to search from, if several modes are to be expected.
        has_many_peaks: Whether its form suggests several peaks, or None if that is unknown.
        n_rows: The number of rows in each evaluation.
        family_parameters: What a family declares of its parameters, such as kinks.
        declared_noise: The error in the value, beyond rounding, as from an inner iteration.
        is_small: Whether a few wasted evaluations would go unnoticed.
        sampled_fraction: The fraction of the rows that this has, if it is a subsample.
        has_costly_hessian: Whether a Hessian takes gradients at many points.
        covariance_blocks: Matrices on which the value depends smoothly even if they are singular.
    """

    has_given_start = False
    other_starts: Sequence[Array] = ()
    has_many_peaks: bool | None = False
    n_rows = 1
    family_parameters: Sequence[FamilyParameter] = ()
    declared_noise = 0.0
    is_small = False
    sampled_fraction = 1.0
    has_costly_hessian = False
    covariance_blocks: Sequence[CovarianceBlock] = ()

    def __init__(self, name: str, layout: Layout) -> None:
        self.name, self.layout = name, layout
        self.start, self.lower, self.upper = layout.start, layout.lower, layout.upper

    @cached_property
    def transform(self) -> BoundsTransform:
        """The map from the unconstrained u to x."""
        return BoundsTransform(self.lower, self.upper)

    def off_bounds(self, x: Array, interior: Array) -> Array:
        """Return x with `interior` wherever it is on a bound, from which no search can start."""
        return np.where((x == self.lower) | (x == self.upper), interior, x)

    # The function and its derivatives

    @abc.abstractmethod
    def hessian(self, x: Array) -> tuple[float, Array, Hessian]:
        """Return the value, the gradient and the Hessian, which may be dense or sparse."""

    def dense_hessian(self, x: Array) -> tuple[float, Array, Array]:
        """Return the same as `hessian`, with the matrix as a NumPy array."""
        value, gradient, hessian = self.hessian(x)
        return value, gradient, hessian if isinstance(hessian, np.ndarray) else hessian.toarray()

    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        """Return the gradient, and the product of the Hessian with a direction."""
        _, gradient, hessian = self.hessian(x)
        return gradient, hessian @ direction

    def gradient(self, x: Array) -> tuple[float, Array]:
        """Return the value and the gradient."""
        return self.hessian(x)[:2]

    def value(self, x: Array) -> float:
        """Return the value, which is -inf or NaN where the model is impossible or undefined."""
        return self.gradient(x)[0]

    @np.errstate(all="ignore")
    def comparable_value(self, x: Array) -> float:
        """Return the value with -inf in place of NaN, so that it can be ranked."""
        value = self.value(x)
        return -math.inf if math.isnan(value) else value

    @np.errstate(all="ignore")
    def noise(self, x: Array) -> float:
        """Estimate the error in the value near x, from third differences over tiny steps."""
        room = np.minimum(np.abs(x), np.minimum(x - self.lower, self.upper - x))
        values = np.array([*self.evaluate_batch(x + k * 1.3e-11 * room for k in range(-2, 3))])
        if not np.isfinite(values).all():
            return 0.0
        scatter = np.abs(np.diff(values, 3)).max()
        is_smooth = scatter < 1e-3 * np.ptp(values)  # then it is only the rounding of x
        known = self.declared_noise + self.cancellation_error(x)
        return known + float(1e-15 * abs(values[2]) + (0.0 if is_smooth else scatter))

    def cancellation_error(self, x: Array) -> float:
        """Return any error in the value that is too steady over tiny steps to show in them."""
        return 0.0

    # The map to the declared parameters

    def theta(self, x: Array) -> Array:
        """Return the free parameters at x, on their declared scale."""
        return x

    def coordinates(self, theta: Array) -> Array:
        """Return the x at which the free parameters are theta."""
        return theta

    def tangents(self, x: Array, directions: Array) -> Array:
        """Return the derivative of theta along each column of `directions`."""
        return directions

    def at_constraint_boundary(self, x: Array, direction: Array) -> Mask:
        """Mark the entries of theta that are all but on a constraint's boundary, and nearing it."""
        return np.zeros(self.layout.start.size, dtype=bool)

    # What an objective may offer besides

    def evaluate_batch(
        self, points: Iterable[Array], find_nonfinite: bool = False
    ) -> Iterator[float]:
        """Return the values at several points, lazily, and from one pass if passes are costly.

        Until the next batch, `value` at these points costs no further pass, and after
        `find_nonfinite` nor does `nonfinite_rows`.
        """
        return map(self.value, points)

    def subsample(self) -> "Objective | None":
        """Return an estimate of this objective from a part of its rows, if that saves time."""
        return None

    def nonfinite_rows(self, x: Array) -> tuple[int, int]:
        """Return the first row whose log-density is not finite at x (or -1), and their number."""
        return -1, 0

    def distance_by_rows(self, first: Array, second: Array) -> float | None:
        """Return how differently two points fit the rows, if the objective has rows.

        It is the root sum of squares of the changes in their log-densities. For nearby points that
        is the distance in standard errors.
        """
        return None

    def why_not_finite(self, x: Array) -> str:
        """Return a clause that says what is not finite at x."""
        return "the log-density or one of its derivatives is not finite"

    def expected_information(self, x: Array) -> Array | None:
        """Estimate the Fisher information from the rows' scores, if the objective has only rows."""
        return None

    def approximate_gradient(self, x: Array, accuracy: float) -> tuple[float, Array]:
        """Return `gradient`, in which an error of `accuracy` standard errors would not matter."""
        return self.gradient(x)

    def gradient_beside_last(self, x: Array, accuracy: float) -> Array:
        """Return that gradient alone, at a tiny step from the last point that had a value."""
        return self.gradient(x)[1]

    def remember_hessian(self, hessian: Array) -> None:  # noqa: B027
        """Take note of a Hessian that was found by other means, if it helps with the next."""

    def require_unchanged(self) -> None:  # noqa: B027
        """Raise `DataError` if data that is read in place has been modified since it was bound."""

    def self_check(self, x: Array, held: Mask | None = None) -> WrongDerivativeError | None:
        """Return the error, if finite differences contradict the compiled derivatives at x.

        Its `entries` mark those of theta that are in doubt. The `held` ones are not moved.
        """
        return None
