"""Families of distributions, with the names, parameters and defaults of `scipy.stats`.

Their methods broadcast, work the same inside a log-density, and are differentiable in every
argument. Outside the support `logpdf` is -inf, and an invalid parameter gives NaN.
"""

from probad.distributions._gamma import gamma
from probad.distributions._genextreme import genextreme
from probad.distributions._lognorm import lognorm
from probad.distributions._mixture import mixture
from probad.distributions._norm import norm
from probad.distributions._truncated import truncated
from probad.distributions._weibull_min import weibull_min

__all__ = [
    "gamma",
    "genextreme",
    "lognorm",
    "mixture",
    "norm",
    "truncated",
    "weibull_min",
]
