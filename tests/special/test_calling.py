import math
import subprocess
import sys

import numba
import numpy as np
import pytest
import scipy.special

from probad import special
from probad.special._core.primitive import PRIMITIVES
from probad.special._elementary.exponential import exp, log

# SciPy lacks the first two, and the others are not elementwise.
UNLIKE_SCIPY = {"log1mexp", "logaddexp", "logsumexp", "solve_triangular", "softmax", "log_softmax"}
# These have a file of their own, in which they share one compiled function.
INCOMPLETE = {name for name in special.__all__ if "inc" in name}
# These have files of their own too.
ELSEWHERE = {"wofz", "voigt_profile", "stdtr", "iv", "ive", "jv", "j0", "j1"}
ELSEWHERE |= {name for name in special.__all__ if name.startswith("k")}


@pytest.mark.parametrize(
    "name", sorted(set(special.__all__) - UNLIKE_SCIPY - INCOMPLETE - ELSEWHERE)
)
def test_public_functions_broadcast_and_agree_with_scipy(name):
    function = getattr(special, name)
    arguments = [np.array([[0], [1], [3]]), np.array([0.3, 2.5, 11])][-len(function.partials) :]
    expected = getattr(scipy.special, name)(*arguments)
    np.testing.assert_allclose(function(*arguments), expected, rtol=1e-14, strict=True)


def test_xlogy_is_zero_at_zero():
    result = special.xlogy([0, 0, 0, 2, -2], [0, math.inf, math.nan, 0, 0])
    np.testing.assert_array_equal(result, [0, 0, math.nan, -math.inf, math.inf])


def test_compiled_code_takes_scalars_arrays_and_keywords():
    def function(x):
        return special.gammaln(x) + special.polygamma(x=x, n=2)

    for x in (3, 2.5, np.array([[0.5, 7.0]], np.float32)):
        np.testing.assert_array_equal(numba.njit(function)(x), function(x))


def test_a_callers_fastmath_does_not_reach_the_kernels():
    def function(x):
        return exp(x), log(x), special.gammaln(-x)

    assert numba.njit(fastmath=True)(function)(5.3) == function(5.3)


def test_only_the_listed_primitives_lack_a_partial():
    incomplete = {
        name for name, each in PRIMITIVES.items() if None in each.partials and not each.is_flat
    }
    assert {name for name in incomplete if PRIMITIVES[name].__module__.startswith("probad")} == {
        "polygamma",
        "_hazard_third",
        "_bessel_rho4",
        "_genlog_i3",
        "_exprel_third",
        "tetragamma_diff",
        "_stirling_remainder",
        "_stirling_remainder_third",
        "dispersion_third",
        "t_log_peak_d3",
        "stirling_by_q_d3",
        "second_derivative_of_numerical_quantile",
        "second_derivative_of_skewnorm_tail",
        "second_derivative_of_crystalball_tail",
        "second_derivative_of_vonmises_tail",
        "second_derivative_of_invgauss_tail",
        "third_derivative_of_incomplete_gamma_or_beta",
        "third_derivative_of_t_tail",
        "third_derivative_of_bessel_i",
        "third_derivative_of_bessel_k",
        "jv",
        "_sin_of_large",
        "_cos_of_large",
        "_tan_of_large",
        "third_derivative_of_nbinom_mean_tail",
        "third_derivative_of_betabinom_tail",
        "third_derivative_of_loggamma_tail",
    }


def test_importing_compiles_nothing_and_leaves_scipy_alone():
    script = """
import sys
from numba.core import event

before = set(sys.modules)
with event.install_recorder("numba:run_pass") as recorder:
    import probad.distributions
    import probad.special
assert not recorder.buffer
assert not [name for name in set(sys.modules) - before if name.startswith("scipy")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
