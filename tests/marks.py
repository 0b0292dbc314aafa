"""Marks that keep the default run short. Most of a test's time is spent compiling its functions."""

import pytest


def slow_except(cases, *quick, key=lambda case: case):
    """Return parameters of which only those whose key is among the quick ones run by default."""
    cases = list(cases)
    assert set(quick) <= set(map(key, cases))
    return [
        pytest.param(case, marks=[pytest.mark.slow] * (key(case) not in quick)) for case in cases
    ]
