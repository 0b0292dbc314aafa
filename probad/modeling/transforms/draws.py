"""Map many unconstrained vectors to the declared scale, without the model's code."""

import math

import numpy as np

from probad._typing import Array
from probad.modeling.layout import Layout
from probad.modeling.transforms.blocks import Block
from probad.optim.bounds import BoundsTransform

_BATCH_ENTRIES = 1 << 18


@np.errstate(all="ignore")
def constrain_draws(layout: Layout, u: Array) -> Array:
    """Return theta for each u along the last axis, in batches that limit the memory in use."""
    count = math.prod(u.shape[:-1])
    rows, theta = u.reshape(count, u.shape[-1]), np.empty((count, layout.start.size))
    step = max(1, _BATCH_ENTRIES // max(layout.start.size, 1))
    for first in range(0, count, step):
        _fill(layout, rows[first : first + step], theta[first : first + step])
    return theta.reshape(*u.shape[:-1], layout.start.size)


def _fill(layout: Layout, u: Array, theta: Array) -> None:
    taken = 0
    for name, span in layout.positions.items():
        p = layout.parameters[name]
        if p.constraint is None:
            free = u[:, taken : taken + len(span)]
            bounds = np.full(free.size, p.lower), np.full(free.size, p.upper)
            entries = BoundsTransform(*bounds).constrain(free.ravel()).value
        else:  # the draws are one more leading axis of the parameter
            block = Block(p.constraint, (len(u), *p.value.shape), 0, 0, jacobian=False)
            free = u[:, taken : taken + block.free_size // len(u)]
            entries = block.constrain(free.ravel())[0]
        theta[:, span.start : span.stop] = entries.reshape(len(u), len(span))
        taken += free.shape[1]
