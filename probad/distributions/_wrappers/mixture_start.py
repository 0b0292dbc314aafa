"""Starting values for a mixture, by a few EM iterations from several partitions of the data."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from probad.distributions._core import Floats, Params, Sample
from probad.distributions._wrappers.components import Components

_EM_ITERATIONS = 8
_MAX_PERMUTATIONS = 6
_CUTS = (0.12, 0.3, 0.5, 0.7, 0.88)  # fractions of the rows
_MAX_UNEVEN, _MAX_SPLITS = 10, 24
# The least responsibility, which keeps a component from collapsing onto one value.
_MIN_RESPONSIBILITY = 1e-3


def ranked_starts(components: Components, sample: Sample, fixed: Params) -> list[dict[str, Any]]:
    """Return a start for each initial partition of the data, by decreasing likelihood."""
    trials = (_run_em(components, sample, fixed, member) for member in _splits(components, sample))
    return [start for _, start in sorted(trials, key=lambda trial: -trial[0])]


def _splits(components: Components, sample: Sample) -> Iterator[Floats]:
    """Yield initial responsibilities: rows split by rank, by value, and by rank from the median.

    Those splits are even. Uneven ones by rank follow, for a component with few rows.
    """
    count, names = len(components.families), [family.name for family in components.families]
    ranks = np.cumsum(sample.weights) - sample.weights / 2
    low, high = sample.quantiles([0.01, 0.99])
    positions = [ranks, (sample.values - low) / ((high - low) or 1.0), abs(2 * ranks - 1)]
    for cuts in itertools.islice(itertools.combinations(_CUTS, count - 1), _MAX_UNEVEN):
        if count > 2 or abs(cuts[0] - 0.5) > 0.25:
            positions.append((np.searchsorted(cuts, ranks) + 0.5) / count)
    orders: dict[tuple[str, ...], tuple[int, ...]] = {}
    for order in itertools.islice(itertools.permutations(range(count)), 720):
        orders.setdefault(tuple(names[index] for index in order), order)
    chosen = list(orders.values())[:_MAX_PERMUTATIONS]
    for position, order in itertools.islice(itertools.product(positions, chosen), _MAX_SPLITS):
        groups = np.clip(position * count, 0, count - 1).astype(int)
        yield np.equal.outer(np.arange(count), np.take(order, groups)).astype(float)


def _run_em(
    components: Components, sample: Sample, fixed: Params, member: Floats
) -> tuple[float, dict[str, Any]]:
    """Run EM, with each family's start as its M-step. Return the best log-likelihood and start."""
    best: tuple[float, dict[str, Any]] | None = None
    for _ in range(_EM_ITERATIONS):
        weights = np.maximum(member, _MIN_RESPONSIBILITY) * sample.weights
        fractions = np.asarray(fixed.get("fractions", weights.sum(axis=1) / weights.sum()))
        params, terms = [], []
        for family, row, known in zip(
            components.families, weights, components.split(fixed), strict=True
        ):
            guess = family._definition.start(Sample(sample.values, row / row.sum()), known)
            params.append({**guess, **known})
            terms.append(family._log_density(sample.values, **params[-1]))
        joint = np.array(terms) + np.log(fractions)[:, None]
        totals = np.logaddexp.reduce(joint)
        loglik = float(np.nan_to_num(sample.mean(totals), nan=-np.inf, posinf=-np.inf))
        if best is None or loglik > best[0]:
            best = loglik, {"fractions": fractions, **components.merge(params)}
        member = np.nan_to_num(np.exp(joint - totals))
    assert best is not None
    return best
