"""An orthogonal basis for nearly collinear coefficients that REML integrates out.

The log-determinant of their Hessian loses as many digits as its condition number has, which for a
year and its square is nearly all. The change of basis is unit triangular, so it keeps the integral.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from probad._typing import Array, Indices
from probad.backends.arguments import Predictor
from probad.backends.design import DenseBlock
from probad.backends.design_matrix import sparse_matrix
from probad.errors import DataError
from probad.modeling.density import Density
from probad.modeling.latent.predictor_term import variable_spans
from probad.modeling.layout import Layout
from probad.modeling.terms import Term
from probad.sparse.block_diagonal import BlockDiagonal

_MOST_COLUMNS = 100  # since the new design is dense
_ILL_CONDITIONED = 1e-6  # the least eigenvalue of the columns' scaled Gram matrix
_COLLINEAR = 1e-12  # the part of a column that is outside the span of those before it


class CoefficientBasis(NamedTuple):
    """The coefficients at some `entries` of theta are `matrix` times those that replace them."""

    entries: Indices
    matrix: Array

    def within(self, scaling: BlockDiagonal, numbers: Indices) -> BlockDiagonal:
        """Return a matrix on the latents, with this block in place of an identity."""
        own, entries = numbers[self.entries], scaling.entries
        first, lengths = scaling.first.copy(), scaling.lengths.copy()
        entries = np.pad(entries, ((0, 0), (0, max(own.size - entries.shape[1], 0))))
        first[own], lengths[own], entries[own, : own.size] = own[0], own.size, self.matrix
        return BlockDiagonal(first, lengths, entries)


def orthogonalized(
    density: Density, names: Collection[str]
) -> tuple[Density, list[CoefficientBasis]]:
    """Change the basis of those arrays that need it. Raises if a design's columns are collinear."""
    bases = []
    for name in (name for name in names if name not in density.latents):
        layout, span = density.layout, np.array(density.layout.positions[name])
        terms = [term for term in density.terms if np.isin(span, term.entries).any()]
        if len(terms) != 1 or span.size > _MOST_COLUMNS or not (place := _place(terms[0], span)):
            continue
        (term,), (key, predictor, count) = terms, place
        is_free, own = layout.varying()[span], Predictor(blocks=predictor.blocks[:count])
        design = sparse_matrix(own, term.row_sum.n_rows)
        weighted = design if term.weights is None else design * np.sqrt(term.weights)[:, None]
        if (matrix := _basis(weighted.tocsr()[:, is_free], span[is_free], layout)) is None:
            continue
        columns, start = design.toarray(), layout.start[span]
        columns[:, is_free] = columns[:, is_free] @ matrix
        for k in reversed(range(len(matrix))):
            start[np.flatnonzero(is_free)[:k]] -= matrix[:k, k] * start[is_free][k]
        predictor = replace(predictor, blocks=[DenseBlock(columns), *predictor.blocks[count:]])
        changed = replace(term, arguments={**term.arguments, key: predictor})
        parameters = {**layout.parameters, name: replace(layout.parameters[name], value=start)}
        density = replace(
            density,
            given_terms=[changed if each is term else each for each in density.terms],
            layout=Layout(list(parameters.values())),
        )
        bases.append(CoefficientBasis(span[is_free], matrix))
    return density, bases


def _place(term: Term, span: Indices) -> tuple[Any, Predictor, int] | None:
    """Return the key of the predictor that starts with some entries, it, and their block count."""
    for position, (each, own) in variable_spans(term).items():
        if isinstance(each, Predictor) and np.array_equal(term.entries[own][: span.size], span):
            stops = np.cumsum([block.size for block in each.blocks]).tolist()
            if span.size in stops:
                return list(term.arguments)[position], each, stops.index(span.size) + 1
    return None


def _basis(design: Any, entries: Indices, layout: Layout) -> Array | None:
    """Return the matrix that makes a design's columns orthogonal, unless they do as they are."""
    from scipy.linalg import solve_triangular

    gram = (design.T @ design).toarray()
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    gram = gram / lengths / lengths[:, None]
    if not np.isfinite(gram).all() or np.linalg.eigvalsh(gram)[0] > _ILL_CONDITIONED:
        return None
    upper = np.zeros(gram.shape)
    upper[: design.shape[0]] = np.linalg.qr(design.toarray() / lengths, mode="r")
    if (is_redundant := np.abs(upper.diagonal()) < _COLLINEAR).any():
        last = int(is_redundant.argmax())
        shares = np.append(np.linalg.solve(upper[:last, :last], upper[:last, last]), 1.0)
        names = layout.listed(entries[: last + 1][np.abs(shares) > 1e-6])
        raise DataError(
            f"The data do not determine {names}, because of a column of the design that is 0 or a "
            "combination of others. REML's integral over the coefficients is then infinite. Remove "
            "that column, or fix its coefficient."
        )
    unit = upper / upper.diagonal()[:, None]
    return np.asarray(solve_triangular(unit, np.eye(len(unit))) * lengths / lengths[:, None])
