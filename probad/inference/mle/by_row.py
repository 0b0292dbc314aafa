"""Each row's part in a fit, or each independent block's: its log-likelihood and its score."""

import functools
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from probad._typing import Array
from probad.backends.row_sum import RowSum
from probad.data.checked_rows import RowBlock
from probad.errors import ProbadError
from probad.inference.marginal.by_block import BlockLikelihoods, block_scores
from probad.inference.optimum import Optimum
from probad.modeling.density import Density
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.terms import Term, TermRole

if TYPE_CHECKING:
    import pandas as pd

_Blocks = list[tuple[Array, Any]]  # the values of consecutive blocks of rows, with their indexes


def pointwise_loglik(density: Density, optimum: Optimum) -> "pd.Series":
    """Return the Series of `FitResult.pointwise_loglik`."""
    import pandas as pd

    term, theta = _row_term(density, "pointwise log-likelihood"), optimum.theta
    if parts := _parts(optimum, "The pointwise log-likelihood"):
        values, index = parts.labelled(parts.values(theta))
    else:
        values, index = _gathered(term, functools.partial(_weighted_values, theta[term.entries]))
    return pd.Series(values, index, name="loglik", copy=False)


def scores(density: Density, optimum: Optimum) -> "pd.DataFrame":
    """Return the table of `FitResult.scores`."""
    import pandas as pd

    term, layout, theta = _row_term(density, "scores"), optimum.layout, optimum.theta
    if parts := _parts(optimum, "A table of scores"):
        gradients, index = parts.labelled(block_scores(optimum, parts))
    else:
        own, index = _gathered(term, functools.partial(_weighted_gradients, theta[term.entries]))
        gradients = np.zeros((len(own), theta.size))
        gradients[:, term.entries] = own
    for name, span in layout.positions.items():
        if (p := layout.parameters[name]).constraint:
            value, part = theta[span].reshape(p.value.shape), gradients[:, span]
            along = p.constraint.tangent_part(value, part.reshape(len(part), *value.shape))
            gradients[:, span] = along.reshape(part.shape)
    names, varying = layout.reported_part(gradients)
    return pd.DataFrame(varying, index, names, copy=False)


def _parts(optimum: Optimum, purpose: str) -> BlockLikelihoods | None:
    """Return the blocks of a marginal likelihood, or None for a sum over rows."""
    if not isinstance(objective := optimum.objective, MarginalObjective):
        return None
    return BlockLikelihoods(objective.marginal, purpose, optimum.theta)


def _row_term(density: Density, what: str) -> Term:
    if density.nobs is None:
        raise ProbadError(
            f"{density.name} has no rows, so it has no {what}. Write the log-density of one row "
            "with @likelihood."
        )
    (term,) = density.terms_with(TermRole.ROWS)
    return term


def _gathered(term: Term, job: Any) -> tuple[Array, Any]:
    """Take values and labels in one pass, since Dask may order rows differently in the next."""
    values, (first, *others) = zip(*term.map_reduce(job, operator.add), strict=True)
    return (np.concatenate(values), first.append(others)) if others else (values[0], first.copy())


def _weighted_values(theta: Array, total: RowSum, rows: RowBlock) -> _Blocks:
    values = total.row_values(theta)
    if rows.weights is not None:
        weights = np.asarray(rows.weights)
        values = weights * np.where(weights > 0, values, 0.0)
    return [(values, rows.index())]


def _weighted_gradients(theta: Array, total: RowSum, rows: RowBlock) -> _Blocks:
    gradients = total.row_gradients(theta) if theta.size else np.zeros((total.n_rows, 0))
    return [(gradients, rows.index())]
