"""Memory poisoning to expose faults, and fault injection to test the fuzzer itself."""

import numpy as np

from probad.backends.arguments import Constant
from probad.backends.cpu.rows import CpuRowSum
from probad.engine.frontend import rewrite

_POISON = 0x7FF5A5A5A5A5A5A5  # a NaN as a float, and out of range as an index or an address


def _fill(count, index):
    return 1.0 * np.full(count, _POISON)[index]


def poison_arena():
    """Fill the arena with poison, so that a read of uninitialised memory changes the result."""
    assert CpuRowSum(_fill, [Constant(30_000), Constant(7)]).value([]) == float(_POISON)


def disable_opaque_comparisons():
    """Let LLVM see comparisons of floats, which gives wrong derivatives after `a == 1.0`."""
    prepared = rewrite._prepared
    rewrite._prepared = lambda step: step if step.opname == "fcmp" else prepared(step)
