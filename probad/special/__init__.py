"""Special functions, with the names of `scipy.special`.

They broadcast, can be called from compiled code, and are differentiated by exact rules.
"""

from probad.special._bessel.modified import i0, i1, iv, ive, k0, k0e, k1, k1e, kv, kve
from probad.special._bessel.ordinary import j0, j1, jv
from probad.special._bessel.scaled import i0e, i1e
from probad.special._beta import betaln
from probad.special._elementary.exponential import expm1, log1p
from probad.special._elementary.logarithms import rel_entr, xlogy
from probad.special._elementary.logistic import (
    expit,
    log1mexp,
    log_expit,
    logaddexp,
    logit,
    softplus,
    xlog1py,
)
from probad.special._error_function import erf, erfc, erfcx, erfinv, log_ndtr, ndtr, ndtri
from probad.special._gamma import digamma, gamma, gammaln, polygamma
from probad.special._incomplete import (
    betainc,
    betaincc,
    gammainc,
    gammaincc,
    log_betainc,
    log_betaincc,
    log_gammainc,
    log_gammaincc,
)
from probad.special._logsumexp import logsumexp
from probad.special._softmax import log_softmax, softmax
from probad.special._student.tail import stdtr
from probad.special._triangular import solve_triangular
from probad.special._voigt import voigt_profile, wofz

__all__ = [
    "betainc",
    "betaincc",
    "betaln",
    "digamma",
    "erf",
    "erfc",
    "erfcx",
    "erfinv",
    "expit",
    "expm1",
    "gamma",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "iv",
    "ive",
    "j0",
    "j1",
    "jv",
    "k0",
    "k0e",
    "k1",
    "k1e",
    "kv",
    "kve",
    "log1mexp",
    "log1p",
    "log_betainc",
    "log_betaincc",
    "log_expit",
    "log_gammainc",
    "log_gammaincc",
    "log_ndtr",
    "log_softmax",
    "logaddexp",
    "logit",
    "logsumexp",
    "ndtr",
    "ndtri",
    "polygamma",
    "rel_entr",
    "softmax",
    "softplus",
    "solve_triangular",
    "stdtr",
    "voigt_profile",
    "wofz",
    "xlog1py",
    "xlogy",
]
