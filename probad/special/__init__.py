"""Special functions, with the names of `scipy.special`.

They broadcast, work the same inside compiled code, and are differentiated by exact rules.
"""

from probad.special._exponential import expm1, log1p
from probad.special._gamma import digamma, gamma, gammaln, polygamma
from probad.special._libm import erf, erfc

__all__ = ["digamma", "erf", "erfc", "expm1", "gamma", "gammaln", "log1p", "polygamma"]
