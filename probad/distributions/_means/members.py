"""One member of a family for each row, whose kernels can be differentiated in the parameters."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from probad._typing import Array, Mask
from probad.backends.arguments import Column, VariableColumn
from probad.backends.cpu.rows import CpuRowMap
from probad.distributions._core.family import Family


@dataclass(frozen=True, eq=False)
class Members:
    """Members of a family.

    Attributes:
        p: The tuple that its formulas take, with the shape (entries, rows), as gradients have.
        is_variable: The entries to differentiate in. A gradient is 0 in the others.
    """

    family: Family
    p: Array
    is_variable: Mask

    def __len__(self) -> int:
        return self.p.shape[1]

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, p=self.p[:, rows])

    def part(self, family: Family, entries: slice) -> "Members":
        """Return the members of a family that this one wraps."""
        return Members(family, self.p[entries], self.is_variable[entries])

    def support(self) -> tuple[Array, Array]:
        return self.value("end", 0.0), self.value("end", 1.0)

    def value(self, kernel: str, *at: Any) -> Array:
        """Evaluate one of `Formulas.kernels`."""
        columns = list(map(Column, self._arrays(at)))
        return CpuRowMap(self._kernel(kernel, at), columns).at(np.empty(0), order=0)

    def gradient(self, kernel: str, *at: Any) -> Array:
        """Differentiate one of `Formulas.kernels`."""
        gradient, count = np.zeros(self.p.shape), int(self.is_variable.sum())
        if count and len(self):
            roles = zip(self._arrays(at), [*[False] * len(at), *self.is_variable], strict=True)
            columns = [VariableColumn(each) if varies else Column(each) for each, varies in roles]
            function = self._kernel(kernel, at)
            gradient[self.is_variable] = CpuRowMap(function, columns).at(np.zeros(count), 1).T
        return gradient

    def _kernel(self, name: str, at: tuple[Any, ...]) -> Any:
        return self.family._definition.method(name, ("lower", "upper")[: len(at)]).flat()

    def _arrays(self, at: tuple[Any, ...]) -> list[Array]:
        return [np.full(len(self), each, np.float64) for each in (*at, *self.p)]
