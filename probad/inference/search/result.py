"""The result of a search for a maximum, which diagnosis then annotates."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from probad._typing import Array, Mask
from probad.optim.status import Status


@dataclass(frozen=True, eq=False)
class SearchResult:
    """Where a search ended, in the coordinates of its objective.

    Attributes:
        status: Why the optimiser stopped.
        gradient, hessian: The derivatives in all coordinates, the fixed ones too.
        cov_factor: An R with R·Rᵀ the covariance, with zero rows for the fixed coordinates. None
            unless the other coordinates are at a strict maximum whose curvature is reliable.
        path: The accepted points, with their values.
        met_infinity: Whether one of the last trial points had the value +inf.
        faults: From diagnosis, each cause of failure with the entries of theta that it affects.
            `cov_factor` then holds for the other entries only.
        direction: From diagnosis, how theta changes as the value rises.
    """

    status: Status
    x: Array
    value: float
    gradient: Array
    hessian: Array
    cov_factor: Array | None
    path: list[tuple[Array, float]]
    met_infinity: bool = False
    faults: Mapping[Status, Mask] = field(default_factory=dict)
    direction: Array | None = None

    @property
    def start(self) -> Array:
        """The point at which the search began."""
        return self.path[0][0]
