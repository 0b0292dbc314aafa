import re
import runpy
from pathlib import Path

import numpy as np

from tests.autodiff.test_vectorize import closed_forms

ROOT = Path(__file__).resolve().parents[2]


def test_the_page_on_derivatives_runs():
    page = (ROOT / "docs" / "derivatives.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert "relax" in names


def test_the_example_gives_the_closed_forms():
    example = runpy.run_path(str(ROOT / "examples" / "derivatives.py"))
    _, gradient, hessian = closed_forms(example["x"], 1, 2)
    np.testing.assert_allclose(example["gradient"], gradient, rtol=1e-13, strict=True)
    np.testing.assert_allclose(example["hessian"], hessian, rtol=1e-13, strict=True)
