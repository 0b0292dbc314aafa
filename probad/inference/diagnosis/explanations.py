"""A verdict in words."""

import numpy as np

from probad._typing import Array
from probad.data.names import entry_names, listing
from probad.inference.diagnosis.diagnose import Fault, Verdict
from probad.inference.problems import Problem
from probad.inference.search.maximizer import Mask
from probad.modeling.layout import Layout
from probad.modeling.transforms.parameterization import Chart
from probad.optim.result import Status

_CODES = {
    Fault.UNBOUNDED: "unbounded",
    Fault.RUNAWAY: "no_finite_mle",
    Fault.BOUND: "at_bound",
    Fault.WALL: "at_bound",
    Fault.RIDGE: "not_identified",
    Fault.KINK: "not_converged",
    Fault.UNFINISHED: "not_converged",
}
_PROFILE = 'conf_int(method="profile")'
_MESSAGES = {
    Fault.UNBOUNDED: "The likelihood has no maximum: it grows without limit as {headings}. The "
    "values shown are only where the search stopped, and have no standard errors. This happens "
    "when an edge of the support meets an observation, or a width shrinks onto values that are "
    "fitted exactly. Fix {names}, or keep it away with bounds or a prior.",
    Fault.RUNAWAY: "There is no finite estimate of {names}: the likelihood levels off as "
    "{headings}, so that the value shown is arbitrary and has no standard error. {limit} "
    f"{_PROFILE} gives a one-sided limit.",
    Fault.BOUND: "The likelihood is highest at a bound, with {values}, where a standard error has "
    f"no meaning. The other errors are those with it held there. {_PROFILE} gives a one-sided "
    "limit. If the bound is not a real one, widen it.",
    Fault.WALL: "The likelihood is highest where the edge of the support meets the data, with "
    "{values}. A standard error has no meaning there, and the other errors are those with it "
    f"held. {_PROFILE} gives a one-sided limit.",
    Fault.RIDGE: "The data do not determine {names}: other values fit as well, so those shown are "
    "arbitrary and have no standard errors. Fix or remove a redundant parameter or a collinear "
    "column, or give a prior.",
    Fault.KINK: "The fit stopped at {values}, where the likelihood has a kink or is too rough to "
    "follow. No nearby point is higher, but the Hessian gives no standard errors there. Smooth the "
    "model, or take errors from a bootstrap or from sample().",
    Fault.UNFINISHED: "The fit did not converge. At {values}, {cause}.",
}
_LIMIT = (
    "The data favour a limiting form of the model, as when classes are perfectly separated: fit "
    "that form, fix the parameter, or give it a prior."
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


def explain(chart: Chart, verdict: Verdict) -> tuple[Problem, ...]:
    return tuple(_problem(chart, verdict, *each) for each in verdict.faults.items())


def _problem(chart: Chart, verdict: Verdict, fault: Fault, entries: Mask) -> Problem:
    layout = chart.density.layout
    theta, names = chart.theta(verdict.ascent.x), layout.entry_names()
    chosen = np.flatnonzero(entries & layout.varying()).tolist()
    heading = np.zeros(theta.size) if verdict.heading is None else verdict.heading

    def destination(index: int) -> str:
        limit = layout.upper[index] if heading[index] > 0 else layout.lower[index]
        is_settling = fault is Fault.UNBOUNDED and abs(heading[index]) < 0.99 * abs(theta[index])
        return f"{theta[index]:.8g}" if is_settling and np.isinf(limit) else f"{limit:g}"

    limits = {p.name: p.limit for p in chart.density.family_parameters}
    known = [limits[names[i]] for i in chosen if heading[i] > 0 and limits.get(names[i])]
    message = _MESSAGES[fault].format(
        names=listing([names[i] for i in chosen]),
        values=listing([f"{names[i]} = {theta[i]:.6g}" for i in chosen]),
        headings=listing([f"{names[i]} goes to {destination(i)}" for i in chosen if heading[i]]),
        limit=f"The limit is {known[0]}: fit that family instead." if known else _LIMIT,
        cause=_CAUSES.get(verdict.ascent.status, _OTHER_CAUSE),
    )
    return Problem(_CODES[fault], tuple(names[i] for i in chosen), message)


def describe_point(layout: Layout, theta: Array) -> str:
    return listing(
        [
            f"{entry} = {number:.6g}"
            for name, value in layout.values(theta).items()
            for entry, number in zip(
                entry_names(name, np.shape(value)), np.ravel(value), strict=True
            )
        ]
    )
