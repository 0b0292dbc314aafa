"""Where to start fitting a mixture: the best of several ways to share out the data."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from probad.distributions._core.sample import Floats, Params, Sample
from probad.distributions._wrappers.components import Components

_ROUNDS = 8
_MOST_ORDERS = 6
# Every component keeps a little of every row, so that it cannot collapse onto one value.
_LEAST_SHARE = 1e-3


def ranked_starts(components: Components, sample: Sample, fixed: Params) -> list[dict[str, Any]]:
    """Return a start for each initial partition of the data, by decreasing likelihood."""
    trials = (
        _refined(components, sample, fixed, shares) for shares in _first_shares(components, sample)
    )
    return [start for _, start in sorted(trials, key=lambda trial: -trial[0])]


def _first_shares(components: Components, sample: Sample) -> Iterator[Floats]:
    """Each row's share in each component: by its rank, by its value, and by its remoteness."""
    count, names = len(components.families), [family.name for family in components.families]
    ranks = np.cumsum(sample.weights) - sample.weights / 2
    low, high = sample.quantiles([0.01, 0.99])
    positions = [ranks, (sample.values - low) / ((high - low) or 1.0), abs(2 * ranks - 1)]
    orders: dict[tuple[str, ...], tuple[int, ...]] = {}
    for order in itertools.islice(itertools.permutations(range(count)), 720):
        orders.setdefault(tuple(names[index] for index in order), order)
    for position, order in itertools.product(positions, list(orders.values())[:_MOST_ORDERS]):
        groups = np.clip(position * count, 0, count - 1).astype(int)
        yield np.equal.outer(np.arange(count), np.take(order, groups)).astype(float)


def _refined(
    components: Components, sample: Sample, fixed: Params, shares: Floats
) -> tuple[float, dict[str, Any]]:
    """Rounds of expectation-maximisation, with each family's start for its maximum."""
    best: tuple[float, dict[str, Any]] | None = None
    for _ in range(_ROUNDS):
        weights = np.maximum(shares, _LEAST_SHARE) * sample.weights
        fractions = np.asarray(fixed.get("fractions", weights.sum(axis=1) / weights.sum()))
        params, terms = [], []
        for family, own, known in zip(
            components.families, weights, components.parted(fixed), strict=True
        ):
            guess = family._definition.start(Sample(sample.values, own / own.sum()), known)
            params.append({**guess, **known})
            terms.append(family._log_density(sample.values, **params[-1]))
        joint = np.array(terms) + np.log(fractions)[:, None]
        totals = np.logaddexp.reduce(joint)
        score = float(np.nan_to_num(sample.mean(totals), nan=-np.inf, posinf=-np.inf))
        if best is None or score > best[0]:
            best = score, {"fractions": fractions, **components.joined(params)}
        shares = np.nan_to_num(np.exp(joint - totals))
    assert best is not None
    return best
