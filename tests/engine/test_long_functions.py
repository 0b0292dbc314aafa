"""A long function, whose blocks are split and whose activity is marked, has exact derivatives."""

import runpy

import numpy as np
import pytest

from probad.backends.arguments import Column, Variable
from tests.engine.oracle import assert_exact

STEPS = (
    "u = 0.5 * u + {c} * math.exp(-b * v * v)",
    "v = 0.5 * v + {c} * x - 0.1 * u * a",
    "m = 0.9 * m + 0.1 * math.log(1.0 + {c} * u * u) / b",
)


@pytest.mark.slow
def test_a_long_block_in_a_loop_and_under_a_branch(tmp_path):
    steps = [STEPS[k % 3].format(c=0.2 + k / 300) for k in range(135)]
    head = "import math\ndef row(x, count, a, b):\n u, v, m = a, x, 0.0\n for _ in range(count):"
    body = "\n   ".join(["\n  if x > 0.2:", *steps])
    (source := tmp_path / "long.py").write_text(f"{head}{body}\n return m * v + a * b")
    columns = Column(np.array([0.1, 0.5, 0.9])), Column(np.array([1, 2, 1]))
    row = runpy.run_path(str(source))["row"]
    assert_exact(row, [*columns, Variable(()), Variable(())], np.array([0.4, 1.3]))
