"""Special functions that mpmath lacks, in terms of those that it has."""

import mpmath as mp


def erfcx(x):
    if x > 1e3:  # mpmath's erfc gives up on the largest floats
        return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi)
    return mp.exp(x * x) * mp.erfc(x)


def log_ndtr(x):
    return mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


def ndtri(p):
    if p > 0.5:
        return -ndtri(1 - p)
    return mp.findroot(lambda x: log_ndtr(x) - mp.log(p), -mp.sqrt(-2 * mp.log(2 * p)))


def i0e(x):
    return mp.besseli(0, x) * mp.exp(-abs(x))


def i1e(x):
    return mp.besseli(1, x) * mp.exp(-abs(x))


def logit(p):
    return mp.log(p / (1 - p))


def log1mexp(x):
    return mp.log1p(-mp.exp(x)) if x < -1 else mp.log(-mp.expm1(x))


def logsumexp(*terms):
    return mp.log(mp.fsum(map(mp.exp, terms)))
