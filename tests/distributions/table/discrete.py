"""The families of counts."""

import math

import mpmath as mp
import scipy.special
import scipy.stats

from probad import distributions as d
from tests.distributions.row import Row, log_complement
from tests.special.make_incomplete_reference import log_beta_tails, log_gamma_tails


def tails(both):
    """Return `Row`'s arguments, from a function that gives logcdf and logsf together."""
    return {"logcdf": lambda *at: both(*at)[0], "logsf": lambda *at: both(*at)[1]}


def log_choose(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(n - k + 1) - mp.loggamma(k + 1)


def probabilities(logit_p):
    return 1 / (1 + mp.exp(-logit_p)), 1 / (1 + mp.exp(logit_p))


def poisson_mass(k, mu):
    return k * mp.log(mu) - mu - mp.loggamma(k + 1)


def poisson_tails(k, mu):
    return log_gamma_tails(k + 1, mu)[::-1]


def binom_mass(k, n, p, q):
    return log_choose(n, k) + k * mp.log(p) + (n - k) * mp.log(q)


def binom_tails(k, n, p, q):
    return log_beta_tails(n - k, k + 1, q, p) if k < n else (mp.mpf(0), -mp.inf)


def nbinom_mass(k, n, p, q):
    return log_choose(n + k - 1, k) + n * mp.log(p) + k * mp.log(q)


def nbinom_tails(k, n, p, q):
    if k < 400:  # near the centre, a sum is much faster than a continued fraction
        total = mp.mpf(1)
        for j in range(int(k), 0, -1):
            total = 1 + total * q * (n + j - 1) / j
        logcdf = n * mp.log(p) + mp.log(total)
        if logcdf < -1e-3:
            return logcdf, log_complement(logcdf)
    return log_beta_tails(n, k + 1, p, q)


def by_dispersion(negative_binomial, poisson, binomial):
    """Extend a formula to alpha < 0 as a binomial, for central differences at alpha = 0."""

    def function(k, mu, alpha):
        if alpha > 0:
            return negative_binomial(k, 1 / alpha, 1 / (1 + alpha * mu), 1 / (1 + 1 / (alpha * mu)))
        return binomial(k, -1 / alpha, -alpha * mu, 1 + alpha * mu) if alpha else poisson(k, mu)

    return function


def nbinom_mean_in_scipy(mu, alpha):
    if alpha < 1e-12:  # SciPy's p would be rounded
        return scipy.stats.poisson(mu)
    return scipy.stats.nbinom(1 / alpha, 1 / (1 + alpha * mu))


def betabinom_mass(k, n, a, b):
    shifts = ((a, k), (b, n - k), (a + b + n, -n))
    return log_choose(n, k) + sum(mp.loggamma(x + step) - mp.loggamma(x) for x, step in shifts)


def betabinom_logcdf(k, n, a, b):
    if k < 0:
        return -mp.inf
    if k >= n:
        return mp.mpf(0)
    total = mp.mpf(1)
    for j in range(1, int(k) + 1):
        total = 1 + total * (j * (n - j + b)) / ((n - j + 1) * (j - 1 + a))
    return betabinom_mass(k, n, a, b) + mp.log(total)


ROWS = [
    Row(
        d.poisson,
        settings=[(3.7,), (1e-5,), (900.5,)],
        logpdf=poisson_mass,
        **tails(poisson_tails),
        points=[(0, 1e-100), (3, 1e-100), (0, 1e9), (2, 2.5), (10**12 + 2 * 10**7, 1e12 + 0.5)],
    ),
    Row(
        d.poisson_log,
        settings=[(1.3,), (-9,), (6.8,)],
        logpdf=lambda k, log_mu: poisson_mass(k, mp.exp(log_mu)),
        **tails(lambda k, log_mu: poisson_tails(k, mp.exp(log_mu))),
        points=[(0, -300), (3, -800), (1, -8.6), (1, -8.4), (2, -30), (10**12, 3), (4, 200)],
        in_scipy=lambda log_mu: scipy.stats.poisson(math.exp(log_mu)),
        digits=100,
    ),
    Row(
        d.bernoulli,
        settings=[(0.3,), (1e-5,), (0.99999,)],
        logpdf=lambda k, p: mp.log(p) if k else mp.log1p(-p),
        logcdf=lambda k, p: 0 if k else mp.log1p(-p),
        logsf=lambda k, p: -mp.inf if k else mp.log(p),
        points=[(k, p) for k in (0, 1) for p in (1e-140, 1 - 2**-53)],
    ),
    Row(
        d.bernoulli_logit,
        settings=[(-0.8,), (0,), (9,)],
        logpdf=lambda k, logit_p: mp.log(probabilities(logit_p)[k == 0]),
        logcdf=lambda k, logit_p: 0 if k else mp.log(probabilities(logit_p)[1]),
        logsf=lambda k, logit_p: -mp.inf if k else mp.log(probabilities(logit_p)[0]),
        points=[(k, logit_p) for k in (0, 1) for logit_p in (-800, -40, 40, 600, 800)],
        in_scipy=lambda logit_p: scipy.stats.bernoulli(scipy.special.expit(logit_p)),
    ),
    Row(
        d.binom,
        settings=[(20, 0.3), (1, 0.6), (3000, 0.45), (10**6, 2e-6), (500, 0.999)],
        logpdf=lambda k, n, p: binom_mass(k, n, p, 1 - p),
        **tails(lambda k, n, p: binom_tails(k, n, p, 1 - p)),
        points=[
            (0, 7, 1e-100),
            (7, 7, 1 - 2**-53),
            (3, 10**15, 2e-15),
            (10**15 - 3, 10**15, 1 - 2e-15),
            (3 * 10**11 + 10**7, 10**12, 0.3),
        ],
    ),
    Row(
        d.binom_logit,
        settings=[(20, -0.8), (1, 0.4), (3000, 0.2), (500, 7)],
        logpdf=lambda k, n, logit_p: binom_mass(k, n, *probabilities(logit_p)),
        **tails(lambda k, n, logit_p: binom_tails(k, n, *probabilities(logit_p))),
        points=[
            *[(k, 7, logit_p) for k in (0, 3, 6, 7) for logit_p in (-800, -30, 30, 800)],
            *[(1, 9, logit_p) for logit_p in (-10.7, -10.5)],
            (3, 10**15, -33),
            (10**15 - 3, 10**15, 33),
        ],
        in_scipy=lambda n, logit_p: scipy.stats.binom(n, scipy.special.expit(logit_p)),
        digits=100,
    ),
    Row(
        d.nbinom,
        settings=[(3.5, 0.4), (0.05, 0.1), (1, 0.9985), (700, 0.6)],
        logpdf=lambda k, n, p: nbinom_mass(k, n, p, 1 - p),
        **tails(lambda k, n, p: nbinom_tails(k, n, p, 1 - p)),
        points=[
            *[(k, 2.0**40, 1 - 2.0**-38) for k in (0, 1, 2, 7)],
            (0, 1e-6, 0.5),
            (2, 1e-6, 0.5),
            (10**12, 2.5, 1e-12),
            (7 * 10**11 + 3 * 10**7, 3e11, 0.3),
        ],
    ),
    Row(
        d.nbinom_mean,
        settings=[(5.2, 0.3), (5.2, 0), (5.2, 1e-14), (120, 0.004), (0.01, 0.09), (2, 20)],
        logpdf=by_dispersion(nbinom_mass, poisson_mass, binom_mass),
        **tails(by_dispersion(nbinom_tails, poisson_tails, binom_tails)),
        points=[
            *[(k, 4.5, alpha) for k in (0, 1, 2, 9) for alpha in (0, 1e-9, 0.05)],
            (3, 4.5, 0.34),
            (9, 4.5, 1e-5),
            (3, 4.5, 1e4),
            (0, 1e-6, 0.01),
            (20_000, 700, 0.07),
            (10**9 + 10**7, 1e9, 1e-9),
        ],
        in_scipy=nbinom_mean_in_scipy,
        digits=110,
    ),
    Row(
        d.geom,
        settings=[(0.3,), (1e-6,), (0.9985,)],
        logpdf=lambda k, p: mp.log(p) + (k - 1) * mp.log1p(-p),
        logsf=lambda k, p: k * mp.log1p(-p),
        points=[(1, 1e-100), (10**12, 3e-12), (1, 1 - 2**-53), (3, 1 - 2**-53)],
    ),
    Row(
        d.betabinom,
        settings=[(20, 2.5, 4), (30, 0.2, 0.4), (1, 1, 1), (400, 300, 200), (300, 1.5, 6)],
        logpdf=betabinom_mass,
        logcdf=betabinom_logcdf,
        logsf=lambda k, n, a, b: betabinom_logcdf(n - k - 1, n, b, a),
        points=[
            (0, 10, 1e-6, 2),
            (0, 10, 0.01, 1e6),
            (10, 10, 1e6, 0.01),
            (2, 10, 3e11, 7e11),
            (150, 700, 0.3, 0.5),
        ],
    ),
]
