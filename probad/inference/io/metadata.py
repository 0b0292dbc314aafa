"""What a saved result keeps of its model."""

from dataclasses import dataclass

from probad.distributions._core.family import Family
from probad.distributions._core.vector_family import VectorFamily
from probad.errors import ProbadError
from probad.modeling.density import Density
from probad.modeling.layout import Layout


@dataclass(frozen=True, eq=False)
class Outline:
    """It stands in for the `Density` of a result that was loaded, with no code and no data."""

    name: str
    layout: Layout
    family: Family | VectorFamily | None
    nobs: float | None
    n_omitted: int


def require_density(source: Density | Outline, purpose: str) -> Density:
    if isinstance(source, Outline):
        raise ProbadError(
            f"{purpose} needs the model and its data, which a result from probad.load() does not "
            "have. Run the model on its data again, or keep results with pickle, which holds both."
        )
    return source
