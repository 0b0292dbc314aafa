"""A function of `scipy.special` is compiled as probad's of the same name."""

import numpy as np
import pytest
import scipy.special
from scipy import special
from scipy.special import expit, polygamma, psi

import probad as pb
from probad.engine.frontend.overloads import substitute_for
from probad.engine.language import scipy_functions  # noqa: F401
from tests.engine.language.differences import assert_gradient


@pytest.mark.parametrize("name", sorted(set(pb.special.__all__) & set(dir(scipy.special))))
def test_every_shared_name_is_mapped(name):
    assert substitute_for(getattr(scipy.special, name)) is getattr(pb.special, name)


def test_each_way_to_name_one():
    def function(x):
        total = scipy.special.gammaln(x[0]) + special.erfc(x[1]) + special.xlogy(x, x[0]).sum()
        return total + expit(x).sum() * psi(x[1]) + polygamma(1, x[0])

    assert_gradient(function, np.array([1.7, 0.9]))
