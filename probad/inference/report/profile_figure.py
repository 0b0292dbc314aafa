"""The figure of a profile likelihood."""

import math
from typing import Any

import numpy as np

from probad.errors import ProbadError
from probad.inference.intervals.entries import chosen_entries
from probad.inference.intervals.entry_profiles import profile_curve
from probad.inference.intervals.options import normal_quantile
from probad.inference.optimum import Optimum
from probad.inference.report.figures import new_figure, require_matplotlib
from probad.inference.report.text import percent
from probad.modeling.density import Density
from probad.plotting.panels import draw_profile

_MARGIN = 0.6  # standard errors past its interval that a profile is drawn


def profile_figure(density: Density, optimum: Optimum, name: str, level: float) -> Any:
    """Return the figure of `FitResult.plot_profile`."""
    z = normal_quantile(level)
    require_matplotlib()
    if not optimum.is_supremum:
        raise ProbadError("The fit found no maximum, so there is no profile. See its problems.")
    wider = min(math.erf((z + _MARGIN) / math.sqrt(2)), 1 - 1e-15)
    values, drops = profile_curve(optimum, name, wider)
    (index,) = chosen_entries(density.layout, name)
    error = math.nan
    if optimum.is_trusted[index]:
        error = float(np.linalg.norm(optimum.theta_cov_factor[index]))
    what = "log-posterior" if density.has_prior else "log-likelihood"
    figure, ((axes,),) = new_figure(f"Profile {what} of {density.name}", optimum.problems, 1, 1)
    label = f"{percent(level)} interval"
    draw_profile(axes, values, drops, optimum.theta[index], error, z**2 / 2, label)
    axes.set_xlabel(density.layout.entry_names()[index])
    return figure
