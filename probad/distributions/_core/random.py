"""Helpers of `rvs`: the random generator, and the shape of the result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Size = int | Sequence[int] | None
Shape = tuple[int, ...]


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**32, size=4, dtype=np.uint32))
    return np.random.default_rng(random_state)


def shape_of_draws(size: Size, of_parameters: Shape) -> Shape:
    if size is None:
        return of_parameters
    shape = np.broadcast_shapes(size)
    pairs = zip(shape[::-1], of_parameters[::-1], strict=False)
    if len(of_parameters) > len(shape) or any(n not in (1, wanted) for wanted, n in pairs):
        raise ValueError(f"size={size} does not fit parameters of the shape {of_parameters}.")
    return shape


def open_uniform(rng: np.random.Generator, shape: Shape) -> NDArray[np.float64]:
    """Return uniform draws that are never 0 or 1, where a quantile may be infinite."""
    return (rng.integers(2**52, size=shape) + 0.5) / 2**52
