"""A marginal likelihood in the coordinates of a search, in which its Hessian is differenced."""

from collections.abc import Iterator

import numpy as np

from probad._typing import Array, Mask
from probad.engine import selfcheck
from probad.engine.selfcheck import WrongDerivativeError
from probad.modeling.latent.marginal import Marginal
from probad.modeling.objective import CovarianceBlock
from probad.modeling.transforms.constraints import Correlation
from probad.modeling.transforms.parameterization import (
    ConstraintParameterization,
    Parameterization,
    parameterize,
)
from probad.optim.differences import DifferencedHessian

_CHECKED_LENGTH = 1.0  # of the self-check's direction, in standard errors


class MarginalObjective(Parameterization):
    """What `parameterize` makes of a `Marginal`, with differences that keep to its constraints."""

    def __init__(self, marginal: Marginal, jacobian: bool) -> None:
        super().__init__(parameterize(marginal, jacobian=jacobian))
        self.marginal, self._jacobian = marginal, jacobian
        self._differences = DifferencedHessian(
            self.gradient, self.gradient_beside_last, self.lower, self.upper
        )
        self.covariance_blocks = [] if jacobian else list(self._covariance_blocks())

    def to_inner(self, x: Array) -> Array:
        return x

    def from_inner(self, point: Array) -> Array:
        return point

    def push_forward(self, x: Array, directions: Array) -> Array:
        return directions

    def value(self, x: Array) -> float:
        return self.inner.value(x)

    def gradient(self, x: Array) -> tuple[float, Array]:
        return self.inner.gradient(x)

    def approximate_gradient(self, x: Array, accuracy: float) -> tuple[float, Array]:
        if self._jacobian:
            return self.gradient(x)
        value, gradient = self.marginal.gradient(self.theta(x), accuracy)
        return value, self._pulled_back(x, gradient)

    def gradient_beside_last(self, x: Array, accuracy: float) -> Array:
        return self._pulled_back(x, self.marginal.gradient_beside_last(self.theta(x), accuracy))

    def hessian(self, x: Array) -> tuple[float, Array, Array]:
        return self._differences(x, noise=self.cancellation_error(x))

    def hvp(self, x: Array, direction: Array) -> tuple[Array, Array]:
        return self._differences.product(x, direction)

    def remember_hessian(self, hessian: Array) -> None:
        self._differences.remember(hessian)

    @np.errstate(all="ignore")
    def self_check(self, x: Array, held: Mask | None = None) -> WrongDerivativeError | None:
        """Check the terms, and then the gradient, which rests on their third derivatives."""
        terms = self.marginal.integrand.structure.terms
        if (error := self.inner.self_check(x, held)) or not (terms and selfcheck.is_enabled()):
            return error
        value, gradient = self.gradient(x)
        room = np.minimum(x - self.lower, self.upper - x)
        longest = np.fmin(_CHECKED_LENGTH * self._differences.scales, room)
        if held is not None:
            longest[self.tangents(x, np.eye(x.size))[held].any(axis=0)] = 0.0

        def along(direction: Array) -> selfcheck.LineFunction:
            slope = float(gradient[direction != 0] @ direction[direction != 0])
            return selfcheck.LineFunction(
                lambda step: self.value(x + step * direction), slope, value=value
            )

        try:
            with self.marginal.detour():
                selfcheck.check(
                    terms[0].term.function.positional, x, along, longest, is_log_density=True
                )
        except WrongDerivativeError as error:
            error.entries = self.layout.varying()
            return error
        return None

    def _pulled_back(self, x: Array, gradient: Array) -> Array:
        inner = self.inner
        return (
            inner.pull_back(x, gradient)
            if isinstance(inner, ConstraintParameterization)
            else gradient
        )

    def _covariance_blocks(self) -> Iterator[CovarianceBlock]:
        """Yield the blocks of normal latents whose parameters have only their natural bounds."""
        layout, spans, seen = self.layout, self.layout.coordinate_spans(), set()
        entries = layout.entries_of_coordinates()
        for _, _, (_, scale, corr) in self.marginal.integrand.standardization.arrays:
            if not isinstance(scale, str) or scale not in spans or scale in seen:
                continue
            seen.add(scale)
            own = np.array(spans[scale], np.intp)
            own = own[(self.lower[own] == 0) & (self.upper[own] == np.inf) & (entries[own] >= 0)]
            constraint = layout.parameters[corr].constraint if corr in spans else None
            if (
                corr is None
                or not isinstance(constraint, Correlation)
                or own.size != sum(constraint.sizes)
            ):
                yield from (
                    CovarianceBlock(one, one[:0], entries[one][:, None]) for one in own[:, None]
                )
                continue
            matrix = np.reshape(layout.positions[corr], (own.size, own.size))
            np.fill_diagonal(matrix, entries[own])
            row, coordinate = 0, spans[corr].start
            for size in constraint.sizes:
                rows, count = slice(row, row + size), size * (size - 1) // 2
                yield CovarianceBlock(own[rows], coordinate + np.arange(count), matrix[rows, rows])
                row, coordinate = rows.stop, coordinate + count
