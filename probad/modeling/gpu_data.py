"""Keep on the GPU those of a user's arrays that are there already."""

from collections.abc import Mapping
from typing import Any

from probad.backends.cuda.arrays import is_on_gpu
from probad.backends.cuda.driver import current_gpu
from probad.backends.cuda.resident import Resident
from probad.errors import CompileError
from probad.modeling.data import Shared
from probad.modeling.model import Model


def for_gpu(model: Any, data: Any, weights: Any) -> tuple[Any, Any]:
    """The data and the weights. This raises unless a GPU can run the model."""
    if isinstance(model, Model) and not model._has_rows:
        raise CompileError(
            f"{model._row.name} is a @model, which has no rows to share among a GPU's threads. "
            'Write one row with @likelihood, or use device="cpu".'
        )
    current_gpu()
    if isinstance(data, Mapping):
        data = {name: _in_place(given, f"Column {name!r}") for name, given in data.items()}
    return _in_place(data, "The data"), _in_place(weights, "weights")


def _in_place(given: Any, label: str) -> Any:
    if isinstance(given, Shared):
        return Shared(_in_place(given.value, label))
    return Resident._in_place(given, label) if is_on_gpu(given) else given
