"""The table of estimates with their Wald tests and intervals."""

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np

from probad._typing import Array
from probad.inference.intervals.confint import conf_int
from probad.inference.optimum import PointEstimate

if TYPE_CHECKING:
    import pandas as pd


def coef_table(estimate: PointEstimate, errors: Array, level: float) -> "pd.DataFrame":
    """Return the table of `FitResult.coef_table`, given the standard error of each entry."""
    import pandas as pd
    from scipy.special import ndtr

    layout, ends = estimate.layout, conf_int(estimate, None, level, "wald")
    (lower, upper), reported = layout.entry_bounds(), layout.reported()
    with np.errstate(all="ignore"):
        z = np.where((lower < 0) & (upper > 0), estimate.theta / errors, math.nan)[reported]
    columns = {
        "estimate": estimate.theta[reported],
        "stderr": errors[reported],
        "z": z,
        "p_value": 2 * ndtr(-np.abs(z)),
        "lower": ends["lower"].to_numpy(),
        "upper": ends["upper"].to_numpy(),
    }
    keys = [(n, label) for n in layout.positions for label in layout.parameters[n].entry_labels()]
    axes = np.array(list(itertools.compress(keys, reported)), object).reshape(-1, 2).T
    # Levels are in order of appearance, since labels of several types cannot be sorted.
    codes, levels = zip(*map(pd.factorize, axes), strict=True)
    return pd.DataFrame(columns, pd.MultiIndex(levels, codes, names=["parameter", "label"]))
