"""Tests that `assert_point` fails where it should."""

import numpy as np
import pytest

from tests.hard_cases.cases import assert_point

TOL = {"value": 1e-10, "gradient": 1e-8, "hessian": 1e-6, "zero": 1e-12}
RIGHT = {"value": -2.0, "gradient": [1e-20, 0.0], "hessian": [[1e4, 0.0], [0.0, 1e2]]}


def test_errors_within_each_tolerance_pass():
    assert_point(-2 + 1e-10, [1e-20 + 5e-29, 5e-13], [[1e4, 5e-10], [0, 100.00005]], RIGHT, TOL)


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("value", -2 + 3e-10),
        ("value", np.nan),
        ("gradient", [0.0, 0.0]),
        ("gradient", [1e-20, 2e-12]),
        ("gradient", [[1e-20, 0.0]]),
        ("hessian", [[1e4, 2e-9], [0, 1e2]]),
        ("hessian", [[1e4, 0], [0, 100.0002]]),
    ],
)
def test_an_error_beyond_its_tolerance_fails(name, wrong):
    with pytest.raises(AssertionError, match=name):
        assert_point(**RIGHT | {name: wrong}, expected=RIGHT, tol=TOL)
