"""Student's t family: (1 + z²/df)^(−(df + 1)/2)/(√df B(df/2, 1/2) scale).

z is (x − loc)/scale. At df = inf it is the normal family.
"""

import math

import numpy as np

from probad.distributions._core import FamilyParameter, Floats, Params, Sample, continuous, where
from probad.distributions._core.parameters import HEAVY_TAILED_LOC
from probad.special._elementary import log
from probad.special._student.density import t_log_decay, t_log_peak
from probad.special._student.tail import log_t_tail

# For some values of 1/df: the median of |z|, and the ratio of its 90th percentile to that.
_INVERSE_DFS = (1 / 30, 0.25, 0.5, 1.0, 2.0, 10.0)
_MEDIANS = (0.683, 0.741, 0.816, 1.0, 1.55, 168.0)
_RATIOS = (2.49, 2.88, 3.58, 6.31, 26.5, 9770000.0)


def logpdf(x: float, df: float, loc: float, scale: float) -> float:
    return (t_log_peak(df) - log(scale)) - t_log_decay(x - loc, df, scale)


def moments(df: Floats, loc: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """Return the mean and variance. Those that do not exist are inf or NaN, as in SciPy."""
    variance = where(df > 2, scale**2 * (1 + 2 / (df - 2)), math.inf)
    return where(df > 1, loc, math.inf), where(df > 1, variance, math.nan)


def start(sample: Sample, fixed: Params) -> dict[str, float]:
    """Match quantiles, since the moments may not exist."""
    loc = fixed.get("loc", sample.quantiles([0.5])[0])
    median, far = sample.distances_from(loc).quantiles([0.5, 0.9])
    if median == 0:
        median = far = sample.spread()
    df = fixed.get("df", 1 / np.interp(np.log(far / median), np.log(_RATIOS), _INVERSE_DFS))
    scale = median / np.exp(np.interp(1 / df, _INVERSE_DFS, np.log(_MEDIANS)))
    return {"df": df, "loc": loc, "scale": scale}


t = continuous(
    "t",
    FamilyParameter("df", lower=0.0, closed=(math.inf,), limit="norm"),
    loc=HEAVY_TAILED_LOC,
    log_density=logpdf,
    logcdf=lambda x, df, loc, scale: log_t_tail(loc - x, df, scale),
    logsf=lambda x, df, loc, scale: log_t_tail(x - loc, df, scale),
    is_symmetric=True,
    moments=moments,
    start=start,
    # An infinite df would give NaN.
    standard_draw=lambda rng, shape, df: rng.standard_t(np.minimum(df, 1e100), shape),
)
