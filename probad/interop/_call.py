"""One call of a wrapped function, with the framework's tensors separated from its constants."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from probad._typing import Args
from probad.autodiff.arguments import as_constant, leaves, map_leaves
from probad.interop._operations import Leaves, Operation, Shape

_TENSOR = object()


class WrappedCall:
    """A call's arguments without its tensors. `places` has their positions among the leaves."""

    def __init__(self, operation: Operation, args: Args, is_tensor: Callable[[Any], bool]) -> None:
        self.operation = operation
        self.places = [at for at, leaf in enumerate(leaves(args)) if is_tensor(leaf)]
        names = list(operation.signature.parameters) if operation.signature else range(len(args))

        def save(arg: Any, name: object) -> Any:
            label = f"Argument {name}"
            return map_leaves(
                lambda x: _TENSOR if is_tensor(x) else _as_saved_constant(x, label, is_tensor), arg
            )

        self._template = tuple(map(save, args, names))

    def __repr__(self) -> str:
        return self.operation.name

    def arguments(self, arrays: Iterable[Any]) -> Args:
        """Return the arguments, with these arrays in the places of the tensors."""
        given = map(widened, arrays)
        return map_leaves(lambda leaf: next(given) if leaf is _TENSOR else leaf, self._template)

    def stand_ins(self, shapes: Iterable[Shape], dtypes: Iterable[Any]) -> Args:
        """Return arguments that suit most functions: 0 for an index, and 0.5 for a float."""
        pairs = zip(shapes, dtypes, strict=True)
        return self.arguments(np.full(shape, 0.5 * _is_float(t), t) for shape, t in pairs)

    def result_ranks(self, ranks: Sequence[int], dtypes: Iterable[Any]) -> Any:
        """Return the result's ranks for tensors of these ranks and dtypes, without running."""
        return self.operation.ranks(self.stand_ins([(1,) * rank for rank in ranks], dtypes))


def shaped_like(ranks: Any, results: Leaves) -> Any:
    """Put the leaves of a result back into their tuples."""
    given = iter(results)
    return map_leaves(lambda _: next(given), ranks)


def widened(leaf: Any) -> Any:
    """Convert to float64 or int64, for full precision and one compilation for every dtype."""
    array = np.asarray(leaf)
    if _is_float(array.dtype):
        array = array.astype(np.float64, order="C", copy=False)
    elif array.dtype.kind in "iu" and np.can_cast(array.dtype, np.int64):
        array = array.astype(np.int64, order="C", copy=False)
    return array if array.ndim else array.item()


def _is_float(dtype: Any) -> bool:
    return np.dtype(dtype).kind in "fV"  # to NumPy, bfloat16 is of the kind "void"


def _as_saved_constant(leaf: Any, label: str, is_tensor: Callable[[Any], bool]) -> Any:
    if _holds_tensor(leaf, is_tensor):
        raise TypeError(
            f"{label} is a sequence of tensors, whose derivatives would be lost. "
            "Stack them into one tensor, or for a plain function pass a tuple."
        )
    leaf = as_constant(leaf, label)
    # A copy, since the derivative is computed later, when the caller may have changed the array.
    return widened(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf


def _holds_tensor(value: Any, is_tensor: Callable[[Any], bool]) -> bool:
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | range):
        return any(_holds_tensor(item, is_tensor) for item in value)
    return is_tensor(value)
