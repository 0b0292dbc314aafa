"""What a solver's failures mean for a search or a sampler, which rejected those points."""

from collections.abc import Sequence
from dataclasses import replace

from probad.engine.runtime.solver_failures import FailureWatch
from probad.inference.problems import Problem
from probad.inference.search.maximizer import SearchResult
from probad.optim.status import Status

# The problems that rejected points can cause.
_CODES = {"divergences", Status.NOT_CONVERGED.code, Status.SUPPORT_BOUNDARY.code, Status.KINK.code}


def without_false_edge(result: SearchResult, watch: FailureWatch) -> SearchResult:
    """Withdraw a maximum on an edge of the support, which may be only where a solver gave up."""
    if Status.SUPPORT_BOUNDARY not in result.faults or not watch.has_given_up():
        return result
    faults = {Status.NOT_CONVERGED: result.faults[Status.SUPPORT_BOUNDARY]}
    return replace(result, status=Status.STALLED, faults=faults)


def with_solver_failures(problems: Sequence[Problem], watch: FailureWatch) -> list[Problem]:
    """Add the solvers' reasons to each problem that they may explain."""
    if not (problems and (reasons := watch.reasons())):
        return list(problems)
    note = f" The cause may be that some points were rejected, because {reasons}."
    return [replace(p, message=p.message + note) if p.code in _CODES else p for p in problems]
