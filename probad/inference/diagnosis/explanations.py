"""The faults of a search, as problems that a user can read."""

from dataclasses import replace

import numpy as np

from probad._typing import Mask
from probad.data.names import listing
from probad.inference.diagnosis.sign import minimum_instead
from probad.inference.problems import Problem
from probad.inference.search.maximizer import SearchResult
from probad.modeling.objective import Objective
from probad.optim.status import Status

_PROFILE = 'conf_int(method="profile")'
_MESSAGES = {
    Status.UNBOUNDED: "The likelihood has no maximum: it grows without limit as {directions}. The "
    "values shown are only where the search stopped, and have no standard errors. This happens "
    "when an edge of the support meets an observation, or a width shrinks onto values that are "
    "fitted exactly. Fix {names}, or keep it away with bounds or a prior.",
    Status.NO_FINITE_MLE: "There is no finite estimate of {names}: the likelihood levels off as "
    "{directions}, so that the value shown is arbitrary and has no standard error. {limit} "
    f"{_PROFILE} gives a one-sided limit.",
    Status.AT_BOUND: "The likelihood is highest at a bound, with {values}, where a standard error "
    f"has no meaning. The other errors are those with it held there. {_PROFILE} gives a one-sided "
    "limit. If the bound is not a real one, widen it where it was set: bounds cannot go beyond "
    "a declared limit.",
    Status.SUPPORT_BOUNDARY: "The likelihood is highest where the edge of the support meets the "
    "data, with {values}. A standard error has no meaning there, and the other errors are those "
    f"with it held. {_PROFILE} gives a one-sided limit.",
    Status.NOT_IDENTIFIED: "The data do not determine {names}: other values fit as well, so those "
    "shown are arbitrary and have no standard errors. Fix or remove a redundant parameter or a "
    "collinear column, or give a prior.",
    Status.DOUBTFUL_DERIVATIVE: "The derivative in {names} is not that of the likelihood, so the "
    "fit may have stopped short of the maximum, and has no standard errors. {evidence}",
    Status.KINK: "The fit stopped at {values}, where the likelihood has a kink or a step, or is "
    "too rough to follow. No nearby point is higher, but the Hessian gives no standard errors "
    "there. Smooth the model, or take errors from a bootstrap or from sample().",
    Status.ROUNDS_TO_ZERO: "The fit stopped short, at {values}, because a little further on the "
    "probability of some row rounds to 0. That happens to a difference such as cdf(b) - cdf(a) or "
    "1 - p far in a tail. Work on the log scale, with log_mass(a, b, ...), logsf or log1p.",
    Status.EXTREME_UNITS: "The units are too extreme: with {values}, a variance or a curvature is "
    "beyond the range of a float. The estimates may be wrong, and have no standard errors. Rescale "
    "the data, so that {names} would be nearer to 1.",
    Status.NOT_CONVERGED: "The fit did not converge. At {values}, {cause}.",
}
_LIMITING_MODEL = (
    "The data favour a limiting form of the model, as when classes are perfectly separated: fit "
    "that form, fix the parameter, or give it a prior."
)
_WRONG_SIGN = (
    " The function has a minimum, at {point}. If it is a negative log-likelihood or a cost, change "
    "its sign: probad maximises."
)
_CAUSES = {
    Status.STALLED: "no step raises the likelihood, though it still has a slope. It may have a "
    "kink or much rounding error there. Try another start, or bounds",
    Status.STEP_LIMIT: "the likelihood was still rising at the limit on steps. Try a closer start, "
    "or bounds",
}
_OTHER_CAUSE = (
    "the likelihood is level but has no curvature that can be trusted. Try another start, or "
    "other units if the numbers are extreme"
)


def explain(objective: Objective, result: SearchResult) -> tuple[Problem, ...]:
    """Return a problem for each fault of a diagnosed search."""
    problems = [_problem(objective, result, *each) for each in result.faults.items()]
    if problems and (x := minimum_instead(objective, result)) is not None:
        hint = _WRONG_SIGN.format(point=objective.layout.describe(objective.theta(x)))
        problems[0] = replace(problems[0], message=problems[0].message + hint)
    return tuple(problems)


def _problem(objective: Objective, result: SearchResult, fault: Status, entries: Mask) -> Problem:
    layout = objective.layout
    theta, names = objective.theta(result.x), layout.entry_names(display=True)
    chosen = np.flatnonzero(entries & layout.reported()).tolist()
    change = np.zeros(theta.size) if result.direction is None else result.direction

    def destination(index: int) -> str:
        bound = layout.upper[index] if change[index] > 0 else layout.lower[index]
        if np.isinf(bound):
            is_settling = abs(change[index]) < 0.99 * abs(theta[index])
        else:
            is_settling = abs(theta[index] - bound) > 0.01 * abs(change[index])
        return f"{theta[index]:.8g}" if fault is Status.UNBOUNDED and is_settling else f"{bound:g}"

    limits = {parameter.name: parameter.limit for parameter in objective.family_parameters}
    known = [limits[names[i]] for i in chosen if change[i] > 0 and limits.get(names[i])]
    message = _MESSAGES[fault].format(
        names=listing([names[i] for i in chosen]),
        values=listing([f"{names[i]} = {theta[i]:.6g}" for i in chosen]),
        directions=listing([f"{names[i]} goes to {destination(i)}" for i in chosen if change[i]]),
        limit=f"The limit is {known[0]}: fit that family instead." if known else _LIMITING_MODEL,
        evidence=result.evidence,
        cause=_CAUSES.get(result.status, _OTHER_CAUSE),
    )
    return Problem(fault.code, layout.names_of(chosen), message)
