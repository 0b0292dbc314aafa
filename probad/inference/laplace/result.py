"""The result of `laplace`."""

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array
from probad.errors import ProbadError
from probad.inference.io.records import ModelInfo, Record
from probad.inference.marginal.integration import Integration
from probad.inference.problems import Problem
from probad.inference.report.text import Report, observations
from probad.inference.results import PointResult
from probad.inference.sampling.posterior import Posterior
from probad.inference.search.hessian_free import too_many
from probad.modeling.layout import Layout
from probad.modeling.resolved import Value
from probad.modeling.transforms.unconstrained import constrain_draws


class Gaussian(NamedTuple):
    mean: Array
    cov: Array


class LaplaceResult(PointResult):
    """A Gaussian approximation in the unconstrained space, summarised on the declared scale.

    Attributes:
        mode: Every parameter by name at the Gaussian's centre, the fixed ones too. Latent
            variables are in `latent`.
        stderr: The free parameters' errors by the delta method. NaN where one is meaningless.
        log_evidence: The log of the marginal likelihood. None if a prior is known to be flat,
            or with sampling weights.
        pareto_k: The tail shape of the importance ratios. Above 0.7 the Gaussian is a poor one.
        n_omitted: The number of rows that `nan_policy="omit"` dropped.
        problems: Failed diagnostics, each with a `code`, its `parameters` and a `message`.

    Without a strict mode there is no Gaussian, and `log_evidence` and `pareto_k` are NaN.
    """

    _KIND, _HEADING = "laplace", "mode"
    _gaussian: Gaussian | None = None  # computed on first use

    def __init__(
        self,
        model: ModelInfo,
        layout: Layout,
        estimates: tuple[Array, Array | None],
        mean: Array,
        cov_factor: Array | None,
        log_evidence: float | None,
        pareto_k: float,
        problems: tuple[Problem, ...],
        integration: Integration,
    ) -> None:
        """`estimates` are theta and its covariance. `mean` and `cov_factor` are in u."""
        super().__init__(model, problems, *estimates, layout, integration)
        self._mean, self._cov_factor = mean, cov_factor
        self.mode: dict[str, Value] = self._layout.values(self._theta)
        self.log_evidence, self.pareto_k = log_evidence, pareto_k

    @property
    def unconstrained(self) -> Gaussian:
        """The `mean` and `cov` of the Gaussian, over `Model.bind`'s vector less any latents."""
        if self._cov_factor is None:  # not cached, since a pickle would then hold every NaN
            return Gaussian(self._mean.copy(), np.broadcast_to(math.nan, (self._mean.size,) * 2))
        if self._gaussian is None:
            self._gaussian = Gaussian(self._mean.copy(), self._cov_factor @ self._cov_factor.T)
        return self._gaussian

    def sample(self, draws: int, *, seed: Any = None) -> Posterior:
        """Return one chain of independent draws from the Gaussian, on the declared scale.

        `seed` is an integer or a NumPy `Generator`. The draws carry this result's `problems`,
        and have no latent variables, since those are integrated out.
        """
        if isinstance(draws, bool) or not isinstance(draws, numbers.Integral) or draws < 1:
            raise ValueError(f"draws must be a positive whole number, not {draws!r}.")
        if self._cov_factor is None:
            reasons = " ".join(problem.message for problem in self.problems)
            reasons = reasons or too_many(self._mean.size)
            raise ProbadError(f"There is nothing to draw from. {reasons}")
        normal = np.random.default_rng(seed).standard_normal((1, draws, self._cov_factor.shape[1]))
        theta = constrain_draws(self._layout, self._mean + normal @ self._cov_factor.T)
        return Posterior(theta, {}, self.problems, self._model, self._layout)

    def _saved_fields(self) -> tuple[dict[str, Any], dict[str, Any]]:
        scalars = {"log_evidence": self.log_evidence, "pareto_k": self.pareto_k}
        gaussian = {"u": self._mean, "u_root": self._cov_factor}
        method, tables = self._integration.saved_fields()
        return scalars | method, {"theta": self._theta, "cov": self._cov, **gaussian, **tables}

    @classmethod
    def _from_record(cls, record: Record) -> "LaplaceResult":
        mean = record.array("u", None)
        factor = record.array("u_root", mean.size, None) if "u_root" in record.arrays else None
        evidence, k = record.number_or_none("log_evidence"), record.number("pareto_k")
        parts = record.estimates(), mean, factor, evidence, k, record.problems
        return cls(record.model, record.model.layout, *parts, Integration.from_record(record))

    def _report(self) -> Report:
        title = f"Laplace approximation of {self._model.name}"
        if self._model.nobs is not None:
            title += f" for {observations(self._model.nobs, self.n_omitted)}"
        notes = []
        if self.log_evidence is not None and not math.isnan(self.log_evidence):
            notes.append(f"log evidence {self.log_evidence:.3f}")
        if not math.isnan(self.pareto_k):
            notes.append(f"Pareto k {self.pareto_k:z.2f}")
        return self._table_report(title, [", ".join(notes)] if notes else [])
