"""Keep on the GPU those of a user's arrays that are there already."""

from collections.abc import Mapping
from typing import Any

from probad.backends.cuda.arrays import is_on_gpu
from probad.backends.cuda.driver import current_gpu
from probad.backends.cuda.resident import Resident
from probad.data.dataset import Shared
from probad.errors import CompileError
from probad.modeling.descriptions.base import ModelDescription


def for_gpu(model: ModelDescription[Any], data: Any, weights: Any) -> tuple[Any, Any]:
    """The data and the weights. This raises unless a GPU can run the model."""
    if not model.has_rows:
        raise CompileError(
            f"{model.name} is a @model, which has no rows to share among a GPU's threads. "
            'Write one row with @likelihood, or use device="cpu".'
        )
    current_gpu()
    if isinstance(data, Mapping):
        named = [weights] if isinstance(weights, str) else []
        used = [*(data if model.columns is None else model.columns), *named]
        data = {
            name: _in_place(given, f"Column {name!r}") if name in used else given
            for name, given in data.items()
        }
    return _in_place(data, "The data"), _in_place(weights, "weights")


def _in_place(given: Any, label: str) -> Any:
    if isinstance(given, Shared):
        return Shared(_in_place(given.value, label))
    return Resident._in_place(given, label) if is_on_gpu(given) else given
