"""Tests of `vonmises` as a circular family."""

import math

import mpmath as mp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import probad as pb
from probad import distributions as d
from tests.distributions.test_derivatives import TOLERANCES, derivatives
from tests.special.reference import assert_derivatives_close

PI = math.pi


def exact_arc(lower, upper, kappa, loc):
    """Return log_mass with its gradient and Hessian in (kappa, loc), by quadrature."""
    with mp.workdps(40):
        low, high = mp.mpf(lower) - loc, mp.mpf(upper) - loc
        multiples = range(int(mp.ceil(low / mp.pi)), int(mp.floor(high / mp.pi)) + 1)
        cuts = [low, *(k * mp.pi for k in multiples), high]
        i0, i1, i2 = (mp.besseli(n, kappa) for n in range(3))
        mean, peak = i1 / i0, max(map(mp.cos, cuts))

        def moment(n):
            return mp.quad(
                lambda t: (mp.cos(t) - mean) ** n * mp.exp(kappa * (mp.cos(t) - peak)),
                cuts,
                method="gauss-legendre",
            )

        def across(factor):
            at_low, at_high = (factor(t) * mp.exp(kappa * (mp.cos(t) - peak)) for t in (low, high))
            return (at_low - at_high) / mass

        mass = moment(0)
        k, m = moment(1) / mass, across(lambda t: 1)
        kk = moment(2) / mass - k * k - ((i0 + i2) / (2 * i0) - mean**2)
        km = across(lambda t: mp.cos(t) - mean) - k * m
        mm = across(lambda t: kappa * mp.sin(t)) - m * m
        value = mp.log(mass / (2 * mp.pi * i0)) + kappa * peak
    return float(value), np.array([k, m], float), np.array([[kk, km], [km, mm]], float)


@pytest.mark.parametrize(
    "arc",
    [
        (0.3, 1.1, 2.5, 0.5),  # over the mode
        (2.5, 4.4, 2.5, 0.1),  # over the cut
        (0.4, PI, 2.5, 0),  # up to the cut
        (-PI, 0.9, 2.5, 0),
        (0.2, 6.1, 2.5, 3),  # nearly all
        (-1.6, 1.1, 30, 0),
        (-100, -98, 1e-3, 0.5),
        (2, 2 + 1e-11, 2.5, 0.5),
        (-1e-17, 1e-17, 2.5, 0.5),  # whose ends round to one angle
        (-1e-17, 1e-17, 2.5, -0.5),
        (2.2, 4.09, 400, 0),  # whose two ends both count
    ],
    ids=str,
)
def test_the_mass_of_an_arc(arc):
    computed = derivatives(d.vonmises.log_mass, [*arc, 1], [False, False, True, True, False])
    assert_derivatives_close(computed, exact_arc(*arc), TOLERANCES)


def test_empty_full_and_overlong_intervals():
    lower = [0, -PI, np.float32(-PI), -math.inf, 1, 0, 0, -math.inf, math.nan]
    upper = [2 * PI, PI, np.float32(PI), math.inf, 1, 7, math.inf, 0, 1]
    expected = [0, 0, 0, 0, -math.inf, *[math.nan] * 4]
    np.testing.assert_array_equal(d.vonmises.log_mass(lower, upper, 2, 0.5), expected)


def test_other_periods_are_as_in_scipy_but_have_no_log_tails():
    x = np.array([-1e6, -20, -3, 3.7, 6, 9.5, 1e4])
    for name in ("logpdf", "cdf", "sf"):
        expected = getattr(scipy.stats.vonmises(2.5, 0.5), name)(x)
        assert_allclose(getattr(d.vonmises, name)(x, 2.5, 0.5), expected, rtol=1e-9)
    assert np.isnan([d.vonmises.logcdf(x, 2.5, 0.5), d.vonmises.logsf(x, 2.5, 0.5)]).all()
    loc = np.linspace(-7, 7, 50)
    assert_allclose(d.vonmises.logcdf(loc + PI, 2.5, loc), 0, atol=1e-15)


@pytest.mark.parametrize("x", [-PI, PI, 3 * PI])
def test_the_cdf_is_smooth_at_the_cut(x):
    value, first, second = derivatives(d.vonmises.cdf, [x, 2, 0, 1], [False, False, True, False])
    assert value == pytest.approx((x + PI) / (2 * PI), abs=1e-15)
    assert_allclose(first, -scipy.stats.vonmises.pdf(PI, 2), rtol=1e-12)
    assert_allclose(second, 0, atol=1e-15)


def test_a_fit_does_not_depend_on_where_the_circle_is_cut():
    x = scipy.stats.vonmises.rvs(3, 3.1, size=400, random_state=2)
    kappa, loc, _ = scipy.stats.vonmises.fit(x)
    for data, scale in [(x, 1), (x % (2 * PI), 1), (np.degrees(x) % 360, 180 / PI)]:
        found = pb.fit(d.vonmises, data, fixed={"scale": scale}).params
        assert_allclose([found["kappa"], found["loc"] / scale], [kappa, loc], rtol=1e-7)


def test_sectors_and_a_window_across_the_cut():
    x = d.vonmises.rvs(1.5, 0.3, size=4000, random_state=5) % (2 * PI)
    sectors = np.floor(x / (PI / 4)) * (PI / 4)
    window = d.truncated(d.vonmises, 1, 6)
    for result in (
        pb.fit(d.vonmises, pb.Censored(sectors, sectors + PI / 4)),
        pb.fit(window, x[(x > 1) & (x < 6)]),
    ):
        assert result.converged
        for name, truth in [("kappa", 1.5), ("loc", 0.3)]:
            assert abs(result.params[name] - truth) < 3 * result.stderr[name]


def test_a_mixture_gives_mass_to_a_wide_arc():
    expected = sum(np.diff(scipy.stats.vonmises.cdf([0, 5], 2, loc))[0] / 2 for loc in (1, 4))
    mass = d.mixture(d.vonmises, d.vonmises).log_mass(0, 5, [0.5, 0.5], 2, 1, 1, 2, 4, 1)
    assert mass == pytest.approx(math.log(expected), rel=1e-10)


def test_what_has_no_meaning_on_a_circle_is_refused():
    with pytest.raises(ValueError, match="needs both limits"):
        d.truncated(d.vonmises, lower=0)
    with pytest.raises(pb.DataError, match="open at one end in 1 row, row 1"):
        pb.fit(d.vonmises, pb.Censored([0.1, 2, 1], [0.1, math.inf, 1.5]))
    with pytest.raises(ValueError, match="cannot fit scale"):
        pb.fit(d.vonmises, [0.1, 0.5, 0.7], free=["scale"])
