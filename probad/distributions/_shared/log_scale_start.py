"""Starting values for a family in which log(x − loc) has location log(scale) and scale 1/c."""

import numpy as np

from probad.distributions._core import Params, Sample
from probad.distributions._core.family import Start


def start_from_logs(start_of_logs: Start, sample: Sample, fixed: Params) -> dict[str, float]:
    loc, y = sample.excess_over_loc(fixed)
    unit = fixed.get("scale", y.geometric_mean())
    known = {"loc": 0.0} if "scale" in fixed else {}
    if "c" in fixed:
        known["scale"] = 1 / fixed["c"]
    found = start_of_logs(Sample(y.log_ratios(unit), y.weights), known)
    return {"c": 1 / found["scale"], "loc": loc, "scale": np.exp(np.log(unit) + found["loc"])}
