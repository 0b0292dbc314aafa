"""Families of distributions, with the names, parameters and defaults of `scipy.stats`.

Their methods broadcast, can be called inside a log-density, and are differentiable in every
argument. Outside the support `logpdf` is -inf, and an invalid parameter gives NaN.
"""

from probad.distributions._bernoulli import bernoulli, bernoulli_logit
from probad.distributions._beta import beta, beta_mean
from probad.distributions._betabinom import betabinom
from probad.distributions._binom import binom, binom_logit
from probad.distributions._burr12 import burr12
from probad.distributions._categorical import categorical
from probad.distributions._cauchy import cauchy
from probad.distributions._chi2 import chi2
from probad.distributions._crystalball import crystalball
from probad.distributions._dirichlet import dirichlet
from probad.distributions._double_crystalball import double_crystalball
from probad.distributions._expon import expon
from probad.distributions._exponnorm import exponnorm
from probad.distributions._fisk import fisk
from probad.distributions._gamma import gamma, gamma_mean
from probad.distributions._genextreme import genextreme
from probad.distributions._gengamma_prentice import gengamma_prentice
from probad.distributions._genpareto import genpareto
from probad.distributions._geom import geom
from probad.distributions._gompertz import gompertz
from probad.distributions._gumbel_l import gumbel_l
from probad.distributions._gumbel_r import gumbel_r
from probad.distributions._halfcauchy import halfcauchy
from probad.distributions._halfnorm import halfnorm
from probad.distributions._invgamma import invgamma
from probad.distributions._invgauss import invgauss
from probad.distributions._invweibull import invweibull
from probad.distributions._laplace import laplace
from probad.distributions._lkj_cholesky import lkj_cholesky
from probad.distributions._logistic import logistic
from probad.distributions._lognorm import lognorm
from probad.distributions._loguniform import loguniform
from probad.distributions._multinomial import multinomial
from probad.distributions._multivariate_normal import multivariate_normal
from probad.distributions._nbinom import nbinom, nbinom_mean
from probad.distributions._norm import norm
from probad.distributions._ordered_logit import ordered_logit
from probad.distributions._pareto import pareto
from probad.distributions._pearson3 import pearson3
from probad.distributions._poisson import poisson, poisson_log
from probad.distributions._rayleigh import rayleigh
from probad.distributions._skewnorm import skewnorm
from probad.distributions._t import t
from probad.distributions._uniform import uniform
from probad.distributions._voigt import voigt
from probad.distributions._vonmises import vonmises
from probad.distributions._weibull_min import weibull_min
from probad.distributions._wrappers import compiled as _compiled  # noqa: F401 - it registers
from probad.distributions._wrappers import scipy_stats as _scipy_stats  # noqa: F401
from probad.distributions._wrappers.mixture import mixture
from probad.distributions._wrappers.truncated import truncated
from probad.distributions._wrappers.zeros import hurdle, zero_inflated

__all__ = [
    "bernoulli",
    "bernoulli_logit",
    "beta",
    "beta_mean",
    "betabinom",
    "binom",
    "binom_logit",
    "burr12",
    "categorical",
    "cauchy",
    "chi2",
    "crystalball",
    "dirichlet",
    "double_crystalball",
    "expon",
    "exponnorm",
    "fisk",
    "gamma",
    "gamma_mean",
    "genextreme",
    "gengamma_prentice",
    "genpareto",
    "geom",
    "gompertz",
    "gumbel_l",
    "gumbel_r",
    "halfcauchy",
    "halfnorm",
    "hurdle",
    "invgamma",
    "invgauss",
    "invweibull",
    "laplace",
    "lkj_cholesky",
    "logistic",
    "lognorm",
    "loguniform",
    "mixture",
    "multinomial",
    "multivariate_normal",
    "nbinom",
    "nbinom_mean",
    "norm",
    "ordered_logit",
    "pareto",
    "pearson3",
    "poisson",
    "poisson_log",
    "rayleigh",
    "skewnorm",
    "t",
    "truncated",
    "uniform",
    "voigt",
    "vonmises",
    "weibull_min",
    "zero_inflated",
]
