"""What `laplace` returns."""

import functools
import math
import numbers
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from probad.errors import ProbadError
from probad.inference.estimates import Estimates
from probad.inference.outline import Outline
from probad.inference.posterior import Posterior
from probad.inference.problems import Problem
from probad.inference.report import Report, Reported, counted
from probad.modeling.density import Density
from probad.modeling.layout import Value
from probad.modeling.unconstrained import constrain_draws
from probad.optim.objective import Array

if TYPE_CHECKING:
    import pandas as pd


class Gaussian(NamedTuple):
    mean: Array
    cov: Array


class LaplaceResult(Reported):
    """A Gaussian in the unconstrained vector, and what it says on the declared scale.

    Attributes:
        mode: Every parameter by name at the Gaussian's centre, the fixed ones too.
        stderr: The free parameters' errors by the delta method. NaN where one is meaningless.
        log_evidence: The log of the marginal likelihood. None if a prior is known to be flat,
            or with sampling weights.
        pareto_k: The tail shape of the importance ratios. Above 0.7 the Gaussian is a poor one.
        problems: Reasons for doubt, each with a `code`, its `parameters` and a `message`.

    Without a strict mode there is no Gaussian, and `log_evidence` and `pareto_k` are NaN.
    """

    def __init__(
        self,
        source: Density | Outline,
        estimates: Estimates,
        mean: Array,
        root: Array,
        log_evidence: float | None,
        pareto_k: float,
        problems: tuple[Problem, ...],
    ) -> None:
        """`root` times its transpose is the Gaussian's covariance, and is NaN if there is none."""
        self._source, self._estimates, self._mean, self._root = source, estimates, mean, root
        self.mode: dict[str, Value] = estimates.values()
        self.stderr: dict[str, Value] = estimates.errors()
        self.log_evidence, self.pareto_k, self.problems = log_evidence, pareto_k, problems

    @functools.cached_property
    def cov(self) -> "pd.DataFrame":
        """The covariance of the free entries, which have names like `sigma` and `beta[0]`."""
        return self._estimates.cov_frame()

    @functools.cached_property
    def unconstrained(self) -> Gaussian:
        """The `mean` and `cov` of the Gaussian itself, over the vector of `Model.bind`."""
        return Gaussian(self._mean.copy(), self._root @ self._root.T)

    def summary(self) -> "pd.DataFrame":
        """A row for each entry, with its `mode`, its `stderr` and whether it was `fixed`."""
        return self._estimates.summary("mode")

    def sample(self, draws: int, *, seed: Any = None) -> Posterior:
        """One chain of independent draws from the Gaussian, mapped through the constraints.

        `seed` is an integer or a NumPy `Generator`. The draws carry this result's `problems`.
        """
        if isinstance(draws, bool) or not isinstance(draws, numbers.Integral) or draws < 1:
            raise ValueError(f"draws must be a positive whole number, not {draws!r}.")
        if np.isnan(self._root).any():
            reasons = " ".join(problem.message for problem in self.problems)
            raise ProbadError(f"There is nothing to draw from. {reasons}")
        normal = np.random.default_rng(seed).standard_normal((1, draws, self._root.shape[1]))
        theta = constrain_draws(self._source.layout, self._mean + normal @ self._root.T)
        return Posterior(theta, {}, self.problems, self._source)

    def _report(self) -> Report:
        title = f"Laplace approximation of {self._source.name}"
        if self._source.nobs is not None:
            title += f" for {counted(self._source.nobs, 'observation')}"
        notes = []
        if self.log_evidence is not None and not math.isnan(self.log_evidence):
            notes.append(f"log evidence {self.log_evidence:.3f}")
        if not math.isnan(self.pareto_k):
            notes.append(f"Pareto k {self.pareto_k:z.2f}")
        lines = [", ".join(notes)] if notes else []
        return Report(title, lines, self._estimates.table("mode"), self.problems)
