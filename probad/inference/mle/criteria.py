"""The log-likelihood of a fit, and its information criteria."""

import math
from typing import NamedTuple

from probad.inference.io.records import Record, typed
from probad.inference.optimum import Optimum
from probad.modeling.density import Density
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.latent.marginal import Marginal
from probad.modeling.terms import TermRole


class Criteria(NamedTuple):
    """The numbers by which fits are compared. The docstring of `FitResult` has their meanings."""

    loglik: float
    logp: float
    aic: float
    bic: float | None
    n_params: int
    has_prior: bool

    @classmethod
    def of(cls, optimum: Optimum, density: Density) -> "Criteria":
        theta, logp = optimum.theta, float(optimum.logp)
        n_params, has_prior = int(optimum.x.size - optimum.redundant), density.has_prior
        likelihood: Density | Marginal = density
        if isinstance(optimum.objective, MarginalObjective):
            likelihood, theta = optimum.objective.marginal, (optimum.restricted or optimum).theta
            n_params += int(optimum.layout.varying().sum() - likelihood.layout.varying().sum())
        # Without a maximum there is nothing to compare.
        size = n_params if optimum.is_supremum else math.nan
        if optimum.design_size is not None:  # the design-based AIC, with weights of mean 1
            scaled = sum(
                term.value(theta) for term in density.terms_with(TermRole.ROWS, TermRole.ONCE)
            )
            aic = 2 * optimum.design_size * size / max(optimum.x.size, 1) - 2 * scaled
            return cls(density.loglik(theta), density.logp(theta), aic, None, n_params, has_prior)
        loglik = likelihood.loglik(theta) if has_prior else logp
        bic = None if density.nobs is None else size * math.log(density.nobs) - 2 * loglik
        return cls(loglik, logp, 2 * size - 2 * loglik, bic, n_params, has_prior)

    @classmethod
    def from_record(cls, record: Record) -> "Criteria":
        """Read a saved fit. A file may lack the last two fields, which the others then imply."""
        loglik, logp, aic = map(record.number, ("loglik", "logp", "aic"))
        bic, model = record.number_or_none("bic"), record.model
        n_params = sum(map(len, model.layout.coordinate_spans().values()))
        if math.isfinite(size := aic / 2 + loglik) and (bic is not None or model.nobs is None):
            n_params = round(size)
        header = {"n_params": n_params, "has_prior": abs(logp - loglik) > 0, **record.header}
        saved = typed(header, "n_params", int), typed(header, "has_prior", bool)
        return cls(loglik, logp, aic, bic, *saved)
