"""Whether a fit has a profile, and the warnings for one that is in doubt."""

import warnings
from typing import TypeGuard

from probad.errors import ProbadWarning
from probad.inference.diagnosis.diagnose import Fault, examine
from probad.inference.intervals.endpoints import End
from probad.inference.io.metadata import SavedOptimum, require_optimum
from probad.inference.optimum import Optimum
from probad.inference.search.maximizer import Climber
from probad.optim.result import Status


def wants_profile(optimum: Optimum | SavedOptimum, method: str) -> TypeGuard[Optimum]:
    """Read the `method` option."""
    if method not in ("wald", "profile"):
        raise ValueError(f"method must be 'wald' or 'profile', not {method!r}.")
    if method == "wald":
        return False
    if require_optimum(optimum, "A profile").model.weight_kind == "sampling":
        raise ValueError(
            "With sampling weights the likelihood's drop has no chi-squared distribution, so there "
            "is no profile interval. Use method='wald', which has the sandwich errors."
        )
    if optimum.is_robust:
        message = (
            "A profile assumes that the model is right, so it ignores cov='sandwich'. Use "
            "method='wald' for an interval that allows for a wrong model."
        )
        warnings.warn(message, ProbadWarning, stacklevel=4)
    return True


def has_top(optimum: Optimum) -> bool:
    """Whether the fit reached a height that a profile can drop from. If not, it warns."""
    codes = {problem.code for problem in optimum.problems}
    if "unbounded" not in codes:
        if "not_converged" not in codes:
            return True
        climber = Climber(optimum.chart)  # a peak at a kink will do
        ascent = climber.ascend(optimum.x)
        if ascent.status is not Status.BAD_START:
            again = examine(climber, ascent)
            is_top = not again.faults.keys() & {Fault.UNFINISHED, Fault.UNBOUNDED}
            if is_top and again.ascent.value < optimum.logp + 1e-5:
                return True
    message = "The fit found no maximum, so it has no profile intervals. See its problems."
    warnings.warn(message, ProbadWarning, stacklevel=4)
    return False


def reported(ends: list[End], name: str) -> list[float]:
    """The values of the ends, with a warning for each that is in doubt."""
    for end in ends:
        if end.doubt:
            warnings.warn(f"The profile of {name} {end.doubt}.", ProbadWarning, stacklevel=4)
    return [end.value for end in ends]
