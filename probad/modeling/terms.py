"""The parts that add up to a log-density."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from probad._typing import Array
from probad.backends.arguments import Argument, Constant
from probad.backends.hardware import CPU, Hardware
from probad.backends.row_sum import RowSum
from probad.data.signature import Signature
from probad.modeling.layout import Layout


@dataclass(frozen=True, eq=False)
class Term:
    """A function summed over its rows, times a factor, plus a constant."""

    label: str  # for messages
    row_sum: RowSum
    entries: NDArray[np.intp]  # those of theta that it takes
    constant: float = 0.0
    factor: float = 1.0
    # For a part of the likelihood, the call that made it. It takes other `data` and `weights`.
    remake: Callable[..., "Term"] | None = None

    def value(self, theta: Array) -> float:
        return self.factor * self.row_sum.value(theta[self.entries]) + self.constant


def function_term(
    label: str,
    signature: Signature,
    layout: Layout,
    data: Mapping[str, Argument] | None = None,
    weights: Array | None = None,
    hardware: Hardware = CPU,
) -> Term:
    """A user's function, each of whose arguments is a parameter, in the data, or a default."""
    arguments: list[Argument] = []
    entries: list[int] = []
    for name in signature.arguments:
        if name in layout.parameters:
            arguments.append(layout.argument(name))
            entries += layout.positions.get(name, ())
        elif data and name in data:
            arguments.append(data[name])
        else:
            arguments.append(Constant(signature.defaults[name]))
    total = hardware.row_sum(signature.positional, arguments, weights)
    remake = functools.partial(
        function_term, label, signature, layout, data=data, weights=weights, hardware=hardware
    )
    return Term(label, total, np.array(entries, dtype=np.intp), remake=remake)
