"""Ways to make a fault show."""

import numpy as np

from probad.backends.arguments import Constant
from probad.backends.cpu.rows import CpuRowSum
from probad.engine.frontend import rewrite

_RUBBISH = 0x7FF5A5A5A5A5A5A5  # a NaN, a wild index and a wild address


def _fill(count, index):
    return 1.0 * np.full(count, _RUBBISH)[index]


def soil_the_arena():
    """Fill it with rubbish, so that code which reads what it never wrote goes wrong."""
    assert CpuRowSum(_fill, [Constant(30_000), Constant(7)]).value([]) == float(_RUBBISH)


def show_comparisons_to_llvm():
    prepared = rewrite._prepared
    rewrite._prepared = lambda step: step if step.opname == "fcmp" else prepared(step)
