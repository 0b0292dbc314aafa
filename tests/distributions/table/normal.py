"""The normal family and its relatives."""

import functools
import math

import mpmath as mp
from mpmath.calculus.quadrature import GaussLegendre

from probad import distributions as d
from tests.distributions.row import Row, decay, log_complement
from tests.special.exact import log_ndtr


def log_normal_density(z):
    return -(z**2) / 2 - mp.log(2 * mp.pi) / 2


def integral(function, lower, upper):
    """Integrate to 25 digits over a decay of e⁷⁰. The rule is fixed, so its error is smooth."""
    radius = (upper - lower) / 2
    return radius * mp.fsum(w * function(lower + radius * (1 + x)) for x, w in gauss_rule())


@functools.cache
def gauss_rule():
    return GaussLegendre(mp.mp).calc_nodes(5, 150)


def invgauss_log_tail(z, mu, side):
    """Return the textbook sum, with extra digits against cancellation."""
    with mp.extradps(40):
        first = log_ndtr(side * (z / mu - 1) / mp.sqrt(z))
        second = 2 / mu + log_ndtr(-(z / mu + 1) / mp.sqrt(z))
        return first + mp.log1p(side * decay(first - second))


def exponnorm_log_excess(z, K):
    return (1 / (2 * K) - z) / K + log_ndtr(z - 1 / K)


def exponnorm_log_tail(z, K, side):
    first, second = log_ndtr(side * z), exponnorm_log_excess(z, K)
    return max(first, second) + mp.log1p(-side * decay(abs(first - second)))


def crystalball_power_mass(z, beta, m):
    return mp.exp(-(beta**2) / 2) * m / beta / (m - 1) * (1 - beta * (z + beta) / m) ** (1 - m)


def crystalball_log_total(beta, m):
    return mp.log(crystalball_power_mass(-beta, beta, m) + mp.sqrt(2 * mp.pi) * mp.ncdf(beta))


def crystalball_logpdf(z, beta, m):
    exponent = z**2 / 2 if z > -beta else beta**2 / 2 + m * mp.log1p(-beta * (z + beta) / m)
    return -exponent - crystalball_log_total(beta, m)


def crystalball_logcdf(z, beta, m):
    core = mp.sqrt(2 * mp.pi) * (mp.ncdf(z) - mp.ncdf(-beta)) if z > -beta else 0
    mass = crystalball_power_mass(min(z, -beta), beta, m) + core
    return mp.log(mass) - crystalball_log_total(beta, m)


def crystalball_logsf(z, beta, m):
    if z <= -beta:
        return mp.log(-mp.expm1(crystalball_logcdf(z, beta, m)))
    return log_ndtr(-z) + mp.log(2 * mp.pi) / 2 - crystalball_log_total(beta, m)


@functools.lru_cache(maxsize=1000)
def owens_t_complement(h, a, _precision):
    """2T(h, ∞) − 2T(h, a) for Owen's T: exp(−h²(1 + t²)/2)/(π(1 + t²)), summed over t > a."""
    radius_squared = h**2 * (1 + a**2)
    if radius_squared > 200:
        upper = mp.sqrt(a**2 + 140 / h**2)
        return integral(lambda t: mp.exp(-(h**2) * (1 + t**2) / 2) / (1 + t**2), a, upper) / mp.pi
    with mp.extradps(20 + int(radius_squared / 2 + mp.log10(1 + abs(a)))):
        # T as a power series in h², where `area` is the integral of (1 + t²)ⁿ⁻¹ from 0 to a.
        total, factor, area, end, n = mp.atan(a), mp.mpf(1), a, a, 0
        while n < radius_squared or abs(factor * area) > mp.eps:
            n += 1
            factor *= -(h**2) / (2 * n)
            total += factor * area
            end *= 1 + a**2
            area = (end + 2 * n * area) / (2 * n + 1)
        return mp.ncdf(-h) - total / mp.pi


def skewnorm_logcdf(z, a):
    if z < 0 and a * z < 0.5:  # one formula for both sides of a = 0
        return mp.log(owens_t_complement(-z, a, mp.mp.prec))
    rest = owens_t_complement(abs(z), abs(a), mp.mp.prec)
    if a >= 0:
        return mp.log(rest + mp.erf(max(z, 0) / mp.sqrt(2)))
    return mp.log(2 * mp.ncdf(min(z, 0)) - rest)


@functools.lru_cache(maxsize=1000)
def vonmises_log_total(kappa, _precision):
    return mp.log(2 * mp.pi * mp.besseli(0, kappa)) - kappa


def vonmises_logpdf(z, kappa):
    return kappa * (mp.cos(z) - 1) - vonmises_log_total(kappa, mp.mp.prec)


@functools.lru_cache(maxsize=1000)
def vonmises_log_area(z, kappa, _precision):
    """Return the log of the integral of exp(kappa cos t) from z to π."""
    cosine = mp.cos(z)
    upper = mp.acos(cosine - 70 / kappa) if kappa * (1 + cosine) > 70 else mp.pi
    area = integral(lambda t: mp.exp(kappa * (mp.cos(t) - cosine)), z, upper)
    return mp.log(area) + kappa * cosine


def vonmises_logsf(z, kappa):
    beyond, half = (vonmises_log_area(t, kappa, mp.mp.prec) for t in (abs(z), 0))
    smaller = beyond - half - mp.log(2)
    return log_complement(smaller) if z < 0 else smaller


ROWS = [
    Row(
        d.norm,
        settings=[(0.2, 1.3)],
        logpdf=log_normal_density,
        logcdf=log_ndtr,
        logsf=lambda z: log_ndtr(-z),
        points=[(0.2, 0.2, 1.3), (3e50, 0, 2), (3e-90, 0, 1e-90)],
    ),
    Row(
        d.lognorm,
        settings=[(0.6, 0, 1.3), (0.01, 0.2, 1.3), (5, 0, 2)],
        logpdf=lambda z, s: log_normal_density(mp.log(z) / s) - mp.log(s * z),
        logcdf=lambda z, s: log_ndtr(mp.log(z) / s),
        logsf=lambda z, s: log_ndtr(-mp.log(z) / s),
        points=[(1.3000001, 1e-7, 0, 1.3), (1e-140, 9, 0, 1.3), (1e140, 12, 0, 1e-130)],
    ),
    Row(
        d.halfnorm,
        settings=[(0, 1.3), (0.2, 2)],
        logpdf=lambda z: mp.log(2) + log_normal_density(z),
        logcdf=lambda z: mp.log(mp.erf(z / mp.sqrt(2))),
        logsf=lambda z: mp.log(2) + log_ndtr(-z),
        points=[(0.6744, 0, 1), (0.6746, 0, 1), (3e50, 0, 2), (3e-90, 0, 1e-90)],
    ),
    Row(
        d.invgauss,
        settings=[(0.7, 0, 1.3), (0.01, 0.2, 40), (300, 0, 2)],
        logpdf=lambda z, mu: log_normal_density((z / mu - 1) / mp.sqrt(z)) - 1.5 * mp.log(z),
        logcdf=lambda z, mu: invgauss_log_tail(z, mu, 1),
        logsf=lambda z, mu: invgauss_log_tail(z, mu, -1),
        points=[
            *[(1.3e-14 * (1 + gap), 1e-14, 0, 1.3) for gap in (-3.5e-6, 2e-8, 3.5e-6)],
            *[(x, 1e12, 0, 1.3) for x in (0.01, 8, 8e4, 8.3e4, 1e20, 1e27)],
            *[(x, 0.7, 0, 1.3) for x in (1e-5, 0.6, 0.61, 210, 220, 1e5)],
        ],
    ),
    Row(
        d.crystalball,
        settings=[(1.2, 3.6, 0.2, 1.3), (0.1, 1.3, 0, 2), (2.5, 40, 0.2, 1.3)],
        logpdf=crystalball_logpdf,
        logcdf=crystalball_logcdf,
        logsf=crystalball_logsf,
        points=[
            *[(-3 + gap, 1.5, 2.5, 0, 2) for gap in (-1e-12, 1e-12)],
            *[(x, 1.2, 1e6, 0.2, 1.3) for x in (-500, -3, 1)],
            *[(x, 1.2, 1.000001, 0.2, 1.3) for x in (-3, 1)],
            *[(x, 1e-6, 3, 0.2, 1.3) for x in (-1e5, 1)],
            *[(x, 9, 3, 0.2, 1.3) for x in (-30, -11, 1)],
            (-39, 40, 3, 0, 1),
        ],
    ),
    Row(
        d.exponnorm,
        settings=[(1.5, 0.2, 1.3), (0.03, 0, 2), (300, 0.2, 1.3)],
        logpdf=lambda z, K: exponnorm_log_excess(z, K) - mp.log(K),
        logcdf=lambda z, K: exponnorm_log_tail(z, K, 1),
        logsf=lambda z, K: exponnorm_log_tail(z, K, -1),
        points=[(-1e4, 1.5, 0, 1), (0.6, 1.5, 0, 1), (-2, 1e9, 0, 1), (1, 1e-4, 0, 1.3)],
        is_costly=True,
    ),
    Row(
        d.skewnorm,
        settings=[(a, 0.2, 1.3) for a in (3, 0, -0.3, -40)],
        logpdf=lambda z, a: mp.log(2) + log_normal_density(z) + log_ndtr(a * z),
        logcdf=skewnorm_logcdf,
        logsf=lambda z, a: skewnorm_logcdf(-z, -a),
        points=[
            *[(0.2, a, 0.2, 1.3) for a in (0, 2, -2, 1e9)],
            *[(x, a, 0.2, 1.3) for x in (0.5, 2) for a in (0, 1e-9, -1e-9)],
            *[(x, 1e9, 0, 1.3) for x in (-4e-8, -1e-9, 1e-9, 1e-8)],
            *[(x, 2, 0, 1) for x in (-1e4, 0.59, 0.61)],
            (-1e4, -1e-4, 0, 1),
        ],
    ),
    Row(
        d.vonmises,
        settings=[(2.5, 0.2, 1), (0.05, 3, 1), (28, -2, 1)],
        logpdf=vonmises_logpdf,
        logcdf=lambda z, kappa: vonmises_logsf(-z, kappa),
        logsf=vonmises_logsf,
        points=[
            *[(1.3, kappa, 0.2, 1) for kappa in (0, 1e-9)],
            *[(x, 500, 0.2, 1) for x in (0.25, 0.6, 2.2, -2.9)],
            *[(x, 1e12, 0, 1) for x in (1.5e-6, -3.7e-5, 2)],
            (0.2, 2.5, 0.2, 1),
            (3.14159, 2.5, 0, 1),
            (350, 2.5, 200, 57.3),
        ],
        period=lambda kappa, loc, scale: (loc - math.pi * scale, loc + math.pi * scale),
    ),
]
