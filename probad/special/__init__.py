"""Special functions, with the names of `scipy.special`.

They broadcast, work the same inside compiled code, and are differentiated by exact rules.
"""

# Importing a module enters its primitives in the table, whether or not it has a public name.
from probad.special import _double_exponential, _gamma_density  # noqa: F401
from probad.special._exponential import expm1, log1p
from probad.special._gamma import digamma, gamma, gammaln, polygamma
from probad.special._libm import erf, erfc
from probad.special._logarithms import xlogy

__all__ = ["digamma", "erf", "erfc", "expm1", "gamma", "gammaln", "log1p", "polygamma", "xlogy"]
