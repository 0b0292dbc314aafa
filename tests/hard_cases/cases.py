"""Small inputs on which likelihood software often goes wrong, with answers from mpmath.

A case has an `id`, a `type` (point, fit or diagnosis), an `input`, what to `expect` and a `tol`.
"""

import json
import re
from pathlib import Path

import numpy as np

_TEXT = Path(__file__).with_name("cases.json").read_text()


def load(case_id):
    """A fresh copy of one case, in which the strings "inf" and "-inf" have become floats."""
    cases = json.loads(re.sub(r'"(-?)inf"', r"\1Infinity", _TEXT))
    return {case["id"]: case for case in cases}[case_id]


def with_task(task, kind):
    """The ids of the cases of one type that ask for a task."""
    return [c["id"] for c in json.loads(_TEXT) if (c["input"]["task"], c["type"]) == (task, kind)]


def points(case):
    """Each point of a `point` case, by name, with what is expected there."""
    return list(zip(case["input"]["points"], case["expect"]["points"], strict=True))


def assert_point(value, gradient, hessian, expected, tol):
    """Tolerances are relative, entry by entry, and `tol["zero"]` is absolute for an expected 0.

    Entry (i, j) of the Hessian may also be off by zero × sqrt(|H[i][i] H[j][j]|).
    """
    scales = np.sqrt(np.abs(np.diag(expected["hessian"])))
    _assert_entries("value", value, expected, tol)
    _assert_entries("gradient", gradient, expected, tol)
    _assert_entries("hessian", hessian, expected, tol, tol["zero"] * np.outer(scales, scales))


def _assert_entries(name, computed, expected, tol, slack=0.0):
    computed, right = np.asarray(computed, float), np.asarray(expected[name], float)
    assert computed.shape == right.shape, f"the {name} has the shape {computed.shape}"
    allowed = np.where(right == 0, tol["zero"], tol[name] * np.abs(right)) + slack
    with np.errstate(invalid="ignore"):
        is_near = np.isfinite(right) & (np.abs(computed - right) <= allowed)
    assert np.all(is_near | (computed == right)), (
        f"the {name} is {computed.tolist()}, and should be {right.tolist()}"
    )
