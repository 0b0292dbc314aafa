"""The components of a mixture: their parameter names, moments and random variates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from probad.distributions._core import Params, Shape
from probad.distributions._core.family import Family, Frozen


@dataclass(frozen=True)
class Components:
    families: tuple[Family, ...]

    def merge(self, parts: Sequence[Params]) -> dict[str, Any]:
        """Merge one mapping per component into one under the mixture's parameter names."""
        return {
            f"{name}_{i}": value for i, part in enumerate(parts) for name, value in part.items()
        }

    def split(self, merged: Params) -> list[dict[str, Any]]:
        """Split a mapping under the mixture's parameter names into one per component."""
        return [
            {name.rpartition("_")[0]: v for name, v in merged.items() if name.endswith(f"_{i}")}
            for i in range(len(self.families))
        ]

    def moments(self, fractions: Any, *params: Any) -> tuple[Any, Any]:
        parts = [
            (weight, frozen.mean(), frozen.var())
            for weight, frozen in zip(
                np.moveaxis(fractions, -1, 0), self._frozen(params), strict=True
            )
        ]
        mean = sum(np.where(weight > 0, weight * part_mean, 0) for weight, part_mean, _ in parts)
        variances = (
            np.where(weight > 0, weight * (variance + (part_mean - mean) ** 2), 0)
            for weight, part_mean, variance in parts
        )
        return mean, np.where(np.isinf(mean), np.inf, sum(variances))

    def draw(self, rng: np.random.Generator, shape: Shape, fractions: Any, *params: Any) -> Any:
        chosen = (rng.random((*shape, 1)) >= np.cumsum(fractions, axis=-1)[..., :-1]).sum(-1)
        draws = [frozen.rvs(shape, rng) for frozen in self._frozen(params)]
        return np.take_along_axis(np.array(draws), chosen[None], axis=0)[0]

    def _frozen(self, params: Sequence[Any]) -> list[Frozen]:
        values = iter(params)
        return [f(*(next(values) for _ in f._definition.parameters)) for f in self.families]
