"""Line shapes that SciPy lacks as distributions, with stand-ins built from what it has."""

import functools
import itertools
import math

import mpmath as mp
import numpy as np
from scipy import integrate, special, stats

from probad import distributions as d
from tests.distributions.row import Row, log_complement, scaling
from tests.distributions.table.normal import crystalball_power_mass


def quad(function, lower, upper):
    return integrate.quad(function, lower, upper, epsabs=0, epsrel=1e-12)[0]


@functools.lru_cache(maxsize=1000)
def voigt_density_and_tail(y, sigma, gamma, _precision):
    """Return both for y ≥ 0: from the error function and ₂F₂, or far out from their series."""
    z = mp.mpc(y, gamma) / (sigma * mp.sqrt(2))
    if abs(z) > 14:
        terms = list(
            itertools.accumulate(range(1, 80, 2), lambda t, k: t * k / 2 / z**2, initial=1)
        )
        w = 1j * mp.fsum(terms) / (z * mp.sqrt(mp.pi))
        tail = (mp.log(z) - mp.fsum(t / (2 * k) for k, t in enumerate(terms) if k)).imag / mp.pi
    else:
        with mp.extradps(30 + int(abs(z) ** 2 / 2)):
            series = functools.partial(mp.hyper, z=-z * z, force_series=True)
            w = mp.exp(-z * z) + 2j * z / mp.sqrt(mp.pi) * series([1], [1.5])
            erf_part = z / mp.sqrt(mp.pi) * series([0.5], [1.5])
            tail = 0.5 - (erf_part + 1j * z * z / mp.pi * series([1, 1], [1.5, 2])).real
    return w.real / (sigma * mp.sqrt(2 * mp.pi)), tail


def voigt_logsf(y, sigma, gamma):
    outward = mp.log(voigt_density_and_tail(abs(y), sigma, gamma, mp.mp.prec)[1])
    return log_complement(outward) if y < 0 else outward


class Voigt(stats.rv_continuous):
    def _pdf(self, x, sigma, gamma):
        return special.voigt_profile(x, sigma, gamma)

    def _sf(self, x, sigma, gamma):
        def one(x, *widths):
            unit = max(abs(x), *widths)
            outward = quad(lambda t: unit * self._pdf(abs(x) + unit * t, *widths), 0, math.inf)
            return 1 - outward if x < 0 else outward

        return np.vectorize(one)(x, sigma, gamma)

    def _cdf(self, x, sigma, gamma):
        return self._sf(-x, sigma, gamma)

    def _stats(self, sigma, gamma):
        return (math.nan,) * 4

    def _rvs(self, sigma, gamma, size=None, random_state=None):
        return random_state.normal(0, sigma, size) + gamma * random_state.standard_cauchy(size)


@functools.lru_cache(maxsize=1000)
def half_mass(beta, m, _precision):
    return crystalball_power_mass(-beta, beta, m) + mp.sqrt(mp.pi / 2) * mp.erf(beta / mp.sqrt(2))


def log_total(*shapes):
    return mp.log(half_mass(*shapes[:2], mp.mp.prec) + half_mass(*shapes[2:], mp.mp.prec))


def double_logpdf(z, *shapes):
    beta, m = shapes[2:] if z > 0 else shapes[:2]
    decay = z**2 / 2 if abs(z) < beta else beta**2 / 2 + m * mp.log1p(beta * (abs(z) - beta) / m)
    return -decay - log_total(*shapes)


def double_logcdf(z, *shapes):
    if z > 0:
        return log_complement(double_logcdf(-z, *shapes[2:], *shapes[:2]))
    beta, m = shapes[:2]
    if z <= -beta:
        return mp.log(crystalball_power_mass(z, beta, m)) - log_total(*shapes)
    mass = half_mass(beta, m, mp.mp.prec) + mp.sqrt(mp.pi / 2) * mp.erf(z / mp.sqrt(2))
    return mp.log(mass) - log_total(*shapes)


class DoubleCrystalBall(stats.rv_continuous):
    """The left halves of two of SciPy's Crystal Balls, joined at the same height."""

    def weights(self, *shapes):
        sides, one = (shapes[:2], shapes[2:]), stats.crystalball
        total = sum(one.cdf(0, *side) / one.pdf(0, *side) for side in sides)
        return [1 / (total * one.pdf(0, *side)) for side in sides]

    def halves(self, method, x, *shapes):
        left, right = self.weights(*shapes)
        return left * method(x, *shapes[:2]), right * method(-x, *shapes[2:])

    def _pdf(self, x, *shapes):
        return np.where(x < 0, *self.halves(stats.crystalball.pdf, x, *shapes))

    def _cdf(self, x, *shapes):
        below, above = self.halves(stats.crystalball.cdf, x, *shapes)
        return np.where(x < 0, below, 1 - above)

    def _ppf(self, q, *shapes):
        left, right = self.weights(*shapes)
        below = stats.crystalball.ppf(q / left, *shapes[:2])
        return np.where(below < 0, below, -stats.crystalball.ppf((1 - q) / right, *shapes[2:]))

    def _munp(self, n, *shapes):
        shapes = [mp.mpf(each.item()) for each in shapes]
        ends = [-mp.inf, -shapes[0], shapes[2], mp.inf]
        return float(mp.quad(lambda z: z**n * mp.exp(double_logpdf(z, *shapes)), ends))


VOIGT = Voigt(name="voigt")

ROWS = [
    Row(
        d.voigt,
        settings=[(1.3, 0.6, 0.2), (2, 1e-4, 0), (0.1, 1.3, 0.2)],
        logpdf=lambda x, sigma, gamma, loc: mp.log(
            voigt_density_and_tail(abs(x - loc), sigma, gamma, mp.mp.prec)[0]
        ),
        logcdf=lambda x, sigma, gamma, loc: voigt_logsf(loc - x, sigma, gamma),
        logsf=lambda x, sigma, gamma, loc: voigt_logsf(x - loc, sigma, gamma),
        points=[(3e-90, 1e-90, 2e-90, 0), (9.9, 1, 0.1, 0), (10.1, 1, 1e-20, 0), (1, 1, 9.9, 0)],
        in_scipy=lambda sigma, gamma, loc: VOIGT(1, gamma / sigma, loc, sigma),
        rescale=scaling("sigma", "gamma", "loc"),
        is_vectorised=False,
        is_costly=True,
    ),
    Row(
        d.double_crystalball,
        settings=[(1.1, 5, 1.5, 4, 0.2, 1.3), (0.2, 1.4, 2.5, 40, 0, 2)],
        logpdf=double_logpdf,
        logcdf=double_logcdf,
        logsf=lambda z, *shapes: double_logcdf(-z, *shapes[2:], *shapes[:2]),
        points=[(0.2, 1.1, 5, 1.5, 4, 0.2, 1.3)],
        in_scipy=DoubleCrystalBall(name="double_crystalball", shapes="b1, m1, b2, m2"),
        is_costly=True,
    ),
]
