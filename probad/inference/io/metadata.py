"""What a result needs of its model, and what a loaded result has in place of the model."""

from dataclasses import dataclass
from typing import Protocol

from probad.distributions._core.family import Family
from probad.distributions._core.vector_family import VectorFamily
from probad.inference.optimum import needs_model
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


def require_density(model: ModelInfo, purpose: str) -> Density:
    """Return the model's `Density`, or raise if the result was loaded from a file."""
    if not isinstance(model, Density):
        raise needs_model(purpose)
    return model
