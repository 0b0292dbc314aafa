"""The mapping `result.latent`, with a table for each latent variable."""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from probad._typing import Array
from probad.data.labels import Labels
from probad.data.names import listing, suggestion
from probad.inference.marginal.joint_estimate import JointEstimate
from probad.inference.optimum import Optimum
from probad.modeling.density import Density

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = ("mode", "conditional_sd", "stderr")

Axes = tuple[tuple[int, ...], Labels]  # of an array: its shape and its labels


class LatentTables(Mapping[str, "pd.DataFrame"]):
    """A new DataFrame of `mode`, `conditional_sd` and `stderr` at each look-up of a name.

    The numbers are worked out on first use, from what the fit kept and not from its data.
    """

    def __init__(self, axes: Mapping[str, Axes], source: Array | tuple[Optimum, Density]) -> None:
        """`source` is the fit, or the `stacked` tables of a saved one."""
        self.axes, self._source = dict(axes), source

    def __getitem__(self, name: str) -> "pd.DataFrame":
        import pandas as pd

        values = self.array(name).reshape(-1, len(COLUMNS))
        return pd.DataFrame(values, _index(*self.axes[name]), list(COLUMNS), copy=True)

    def __contains__(self, name: object) -> bool:
        return name in self.axes

    def __iter__(self) -> Iterator[str]:
        return iter(self.axes)

    def __len__(self) -> int:
        return len(self.axes)

    def __repr__(self) -> str:
        return f"<tables of the latents: {self.sizes()}>" if self else "<no latents>"

    def sizes(self) -> str:
        """List the names with their shapes."""
        return ", ".join(
            f"{name} ({' x '.join(f'{n:,}' for n in shape or (1,))})"
            for name, (shape, _) in self.axes.items()
        )

    def array(self, name: str) -> Array:
        """Return a view of one table in the latent's shape, with a last axis for the columns."""
        if name not in self:
            known = (
                f"among the latents: {listing(self)}" if self else "latent, and nor is any other"
            )
            raise KeyError(f"{name!r} is not {known}.{suggestion(name, self)}")
        ends = np.cumsum([math.prod(shape) for shape, _ in self.axes.values()])
        own = np.split(self.stacked(), ends)[list(self).index(name)]
        return own.reshape(*self.axes[name][0], len(COLUMNS))

    def stacked(self) -> Array:
        """Return the rows of all the tables, in order."""
        if isinstance(source := self._source, tuple):
            self._source = source = _stacked(*source)
        return source


def _stacked(optimum: Optimum, density: Density) -> Array:
    joint = JointEstimate.of(optimum, density)
    variances = np.full(joint.theta.size, 0.0 if joint.latents else math.nan)
    if latents := joint.latents:
        variances[latents.entries] = latents.conditional_covariance()[latents.pattern.diagonal]
    deviations = np.sqrt(variances.clip(0))
    errors = np.hypot(deviations, np.linalg.norm(joint.cov_factor, axis=1))
    table = np.column_stack([joint.theta, deviations, np.where(joint.is_trusted, errors, math.nan)])
    spans = (density.layout.positions[name] for name in density.latents)
    return np.vstack([table[span.start : span.stop] for span in spans])


def _index(shape: tuple[int, ...], labels: Labels) -> Any:
    import pandas as pd

    shape = shape or (1,)
    levels = [
        pd.Index(list(own.values), name=own.name or None) if own else pd.RangeIndex(size)
        for size, own in zip(shape, labels or [None] * len(shape), strict=True)
    ]
    if len(levels) == 1:
        return levels[0]
    codes = np.indices(shape).reshape(len(shape), -1)
    return pd.MultiIndex(levels, codes, names=[each.name for each in levels])
