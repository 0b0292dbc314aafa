"""What a result needs of its model, and what a loaded result has in place of the model."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.distributions._core.family import Family
from probad.distributions._core.vector_family import VectorFamily
from probad.errors import ProbadError
from probad.inference.optimum import Optimum
from probad.inference.problems import Problem
from probad.modeling.density import Density
from probad.modeling.layout import Layout


class ModelInfo(Protocol):
    """The facts about a model that a result prints and saves.

    A `Density` provides them for a new result, and a `ModelMetadata` for a loaded one.
    """

    @property
    def name(self) -> str: ...
    @property
    def layout(self) -> Layout: ...
    @property
    def family(self) -> Family | VectorFamily | None: ...
    @property
    def nobs(self) -> float | None: ...
    @property
    def n_omitted(self) -> int: ...


@dataclass(frozen=True, eq=False)
class ModelMetadata:
    """The description of a model that is read from a saved file. It has no code and no data."""

    name: str
    layout: Layout
    family: Family | VectorFamily | None
    nobs: float | None
    n_omitted: int


@dataclass(frozen=True, eq=False)
class SavedOptimum:
    """The part of an `Optimum` that a saved fit keeps, which is enough for Wald inference."""

    model: ModelMetadata
    theta: Array
    theta_cov_factor: Array
    is_trusted: NDArray[np.bool_]
    problems: tuple[Problem, ...]
    converged: bool
    is_robust: bool


def require_density(model: ModelInfo, purpose: str) -> Density:
    """Return the model's `Density`, or raise if the result was loaded from a file."""
    if not isinstance(model, Density):
        raise _needs_model(purpose)
    return model


def require_optimum(optimum: Optimum | SavedOptimum, purpose: str) -> Optimum:
    """Return the `Optimum` with its objective, or raise if the fit was loaded from a file."""
    if isinstance(optimum, SavedOptimum):
        raise _needs_model(purpose)
    return optimum


def _needs_model(purpose: str) -> ProbadError:
    return ProbadError(
        f"{purpose} needs the model and its data, which a result from probad.load() does not "
        "have. Run the model on its data again, or keep results with pickle, which holds both."
    )
