"""Elementary functions, written so that loops over them vectorise and also run on a GPU."""

# ruff: noqa: F401
# The engine looks up the primitives of these two modules by name.
from probad.special._elementary import hyperbolic, other_bases
from probad.special._elementary.exponential import (
    LOG_2,
    LOG_HALF,
    LOG_LARGEST,
    LOG_PI,
    SQRT_2,
    exp,
    expm1,
    high_part,
    log,
    log1p,
    nearest_integer,
    pow,
)
from probad.special._elementary.inverse_trig import atan2
from probad.special._elementary.logarithms import log_ratio, log_series, xlogy
from probad.special._elementary.logistic import (
    expit,
    log1mexp,
    log_expit,
    logaddexp,
    logistic_logpdf,
    logit,
    softplus,
    xlog1py,
)
from probad.special._elementary.square_root import sqrt
from probad.special._elementary.trig import cos, sin, tan
