"""The translations from Stan give what CmdStan 2.39 gives. stan.py stores its answers."""

import json

import numpy as np
import pytest

from probad import distributions as d
from tests.manual import pages, stan

STORED = json.loads(stan.STORED.read_text())


@pytest.mark.parametrize(("theirs", "ours", "value"), list(stan.translations()))
def test_distribution(theirs, ours, value):
    frozen = eval(ours, {"d": d, "np": np, **stan.SYMBOLS})
    log_density = frozen.logpmf if isinstance(value, int) else frozen.logpdf
    assert log_density(value) == pytest.approx(STORED["log_densities"][theirs], rel=1e-12)


def test_program():
    names = pages.run(stan.PAGE)
    _, gradient = names["program"].bind(names["data"]).value_and_grad(names["u"])
    np.testing.assert_allclose(gradient, STORED["gradient"], rtol=1e-12)
