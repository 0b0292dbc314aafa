"""Each independent block's part in a marginal likelihood: its value and its score."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from probad._typing import Array, Indices, Mask
from probad.data.names import listing
from probad.errors import DataError, ProbadError
from probad.inference.mle.cluster_scores import require_several
from probad.inference.optimum import Optimum
from probad.modeling.latent.blocks import BlockError, IndependentBlocks
from probad.modeling.latent.coordinates import MarginalObjective
from probad.modeling.latent.gauss_hermite import GaussHermite
from probad.modeling.latent.inner_search import Mode
from probad.modeling.latent.marginal import Marginal
from probad.modeling.latent.row_reads import Probe, TermOfLatents
from probad.modeling.terms import TermRole

if TYPE_CHECKING:
    import pandas as pd

_STEP = 5e-4  # in standard errors


class BlockLikelihoods:
    """The independent parts of a marginal likelihood: its blocks, then each row without latents.

    Raises `BlockError` with the reason why there are none for a `purpose`. Given theta, it also
    finds the links between blocks that only show there.
    """

    def __init__(self, marginal: Marginal, purpose: str, theta: Array | None = None) -> None:
        self._marginal, self._need = marginal, f"{purpose} needs independent blocks of latents"
        integrand, density = marginal.integrand, marginal.density
        if coefficients := [name for name in marginal.names if name not in density.latents]:
            raise BlockError(
                f"{self._need}, but REML also integrates out {listing(coefficients)}, which links "
                "them all. Fit without reml."
            )
        self._blocks = blocks = self._find_blocks(theta)
        for term in [*blocks.whole, *(term for term, _ in blocks.split)]:
            if term in blocks.whole or term.term.role is TermRole.PRIOR:
                raise BlockError(
                    f"{self._need}, each with its own part of the likelihood, but "
                    f"{term.term.label} takes latents and is not a sum over rows of the data. Give "
                    'each latent a frozen distribution such as norm(0, "tau"), and use it only in '
                    "the rows."
                )
        roles = TermRole.ROWS, TermRole.LATENT
        plain = [
            TermOfLatents(t, integrand.numbers) for t in integrand.plain_terms if t.role in roles
        ]
        terms = [*blocks.split, *((t, np.full(t.row_sum.n_rows, blocks.count)) for t in plain)]
        self._alone, repeats = list[tuple[TermOfLatents, Mask]](), [np.ones(blocks.count)]
        for term, of_row in terms:
            weights = np.ones(of_row.size) if term.term.weights is None else term.term.weights
            is_alone, first = (of_row == blocks.count) & (weights > 0), sum(map(len, repeats))
            if is_alone.any():
                self._alone.append((term, is_alone))
                repeats.append(weights[is_alone])
            if term.term.role is TermRole.ROWS:
                self._rows = np.flatnonzero(weights > 0)
                self._of_row = np.where(is_alone, first + is_alone.cumsum() - 1, of_row)[self._rows]
        self._repeats = np.concatenate(repeats)
        self._row_counts = np.bincount(self._of_row, minlength=self._repeats.size)
        if np.count_nonzero(self._row_counts) < 2:
            raise BlockError(
                f"{self._need}, but all the rows are in one block, as they are with crossed "
                "effects, a time series or a single group."
            )

    def values(self, theta: Array) -> Array:
        """Return each part's log-likelihood, or NaN if the latents have no mode."""
        marginal = self._marginal
        if not isinstance(mode := marginal.mode(theta), Mode):
            return np.full(self._repeats.size, math.nan)
        point = mode.at.point
        rows = [term.row_values(point[term.term.entries])[own] for term, own in self._alone]
        return np.concatenate(
            [GaussHermite(self._blocks, mode, marginal.nodes).block_values(), *rows]
        )

    def slopes(self, objective: MarginalObjective, x: Array, directions: Array) -> Array:
        """Return central differences of `values` along columns that are standard errors long."""
        found = np.empty((self._repeats.size, directions.shape[1]))
        room = np.minimum(x - objective.lower, objective.upper - x)
        for k, direction in enumerate(directions.T):
            moves = direction != 0
            step = np.min(0.5 * room[moves] / np.abs(direction[moves]), initial=_STEP)
            ahead, behind = (self.values(objective.theta(x + h * direction)) for h in (step, -step))
            found[:, k] = (ahead - behind) / (2 * step)
        return found

    def clusters(self) -> tuple[Indices, Array]:
        """Return each part's cluster, and how often each cluster is observed.

        Without `cluster` each part is one, which a row without latents repeats by its weight. A
        block that has no rows tells nothing, and is in the cluster -1.
        """
        rows, count = self._marginal.density.data.rows, self._repeats.size
        if (largest := self._row_counts.max()) > self._rows.size / 2:
            raise BlockError(
                f"{self._need}, and many, but one block has {largest:,} of the "
                f"{self._rows.size:,} rows."
            )
        is_used = (self._row_counts > 0) | (np.arange(count) >= self._blocks.count)
        if (given := getattr(rows, "clusters", None)) is None:
            return np.where(is_used, is_used.cumsum() - 1, -1), self._repeats[is_used]
        given = given[self._rows]
        labels = given.max() + 1 + np.arange(count)
        labels[self._of_row] = given
        if (is_split := labels[self._of_row] != given).any():
            same = np.flatnonzero(self._of_row == self._of_row[is_split.argmax()])
            first, second = (rows.name(int(self._rows[k])) for k in (is_split.argmax(), same[-1]))
            raise DataError(
                f"cluster separates {first} from {second}, but latent variables link them. Each "
                "independent block must lie within one cluster. Cluster by the outermost group, or "
                "by something coarser."
            )
        found = np.full(count, -1)
        distinct, found[is_used] = np.unique(labels[is_used], return_inverse=True)
        require_several(distinct.size)
        return found, np.ones(distinct.size)

    def labelled(self, values: Array) -> tuple[Array, "pd.Index"]:
        """Return the parts' values by level if each is one level of a latent, or else by number."""
        import pandas as pd

        marginal, blocks, count = self._marginal, self._blocks, self._repeats.size
        layout = marginal.density.layout
        for p in (layout.parameters[name] for name in marginal.names):
            if count > blocks.count or not (p.labels and (labels := p.labels[0])):
                continue
            numbers = marginal.integrand.numbers[layout.positions[p.name]].reshape(len(p.value), -1)
            levels, own = np.nonzero(numbers >= 0)[0], blocks.of_latent[numbers[numbers >= 0]]
            level_of = np.full(count, -1)
            level_of[own] = levels
            is_within = (level_of >= 0).all() and (level_of[own] == levels).all()
            # A level that has no rows may be several blocks.
            if is_within and np.bincount(level_of[self._row_counts > 0]).max() == 1:
                sums = np.zeros((len(numbers), *values.shape[1:]))
                np.add.at(sums, level_of, values)
                return sums, pd.Index(labels.values, name=labels.name or None)
        return values, pd.RangeIndex(count, name="block")

    def _find_blocks(self, theta: Array | None) -> IndependentBlocks:
        marginal, integrand = self._marginal, self._marginal.integrand
        if theta is None:
            return IndependentBlocks(integrand, integrand.structure)
        if not isinstance(mode := marginal.mode(theta), Mode):
            raise ProbadError(f"{self._need}, which have no mode at these estimates.")
        at, noise = mode.at, np.random.default_rng(0).standard_normal(mode.step.size)
        offset = mode.factor.inverse_factor_times(noise)
        probes = [Probe(at.point, at.setting.to_latents(at.v + each)) for each in (offset, -offset)]
        blocks = IndependentBlocks(integrand, at.structure, probes)
        return GaussHermite(blocks, mode, marginal.nodes).blocks


def block_scores(optimum: Optimum, parts: BlockLikelihoods) -> Array:
    """Return each part's gradient in theta, with NaN in an entry that has no standard error.

    In a constrained parameter, only its part along the constraint means anything.
    """
    objective: Any = optimum.objective
    factor = optimum.cov_factor if optimum.hessian_factor is None else optimum.hessian_factor
    slopes, empty = parts.slopes(objective, optimum.x, factor), np.zeros((optimum.theta.size, 0))
    root = objective.tangents(optimum.x, factor) if factor.size else empty
    sizes = np.linalg.norm(root, axis=1)
    sizes[sizes == 0] = math.inf
    found = slopes @ np.linalg.pinv(root / sizes[:, None]) / sizes
    found[:, ~optimum.is_trusted] = math.nan
    return found
