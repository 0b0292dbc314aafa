"""The pattern of a symmetric matrix that is known only by its products with vectors.

If it does not lie on the diagonals that a few columns show, it is refined from that of a few large
blocks, each of which is split in turn. Blocks of one colour are probed together.
Only exact zeros count, and random weights keep entries from cancelling.
"""

from collections.abc import Callable

import numpy as np

from probad._typing import Array, Indices
from probad.sparse.colouring import Colouring
from probad.sparse.pattern import Pattern, counting_up, require_room

_PARTS = 3  # into which a block is split, which takes the fewest products
_SAMPLED_COLUMNS = 5
_FEWEST_TO_SAMPLE = 300  # rows
_MOST_DIAGONALS = 8
_MANY_ENTRIES = 1e7
_ROUNDING = 1e-13  # in a product, relative to the sum of its terms' sizes


def detect_pattern(
    product: Callable[[Array], Array], lengths: Indices, random: np.random.Generator
) -> Pattern:
    """Find the nonzero entries. `lengths` are those of the runs of rows that are alike."""
    size, count = int(lengths.sum()), lengths.size
    weights = random.uniform(1.0, 2.0, size) * random.choice([-1.0, 1.0], size)
    if size >= _FEWEST_TO_SAMPLE:
        chosen = np.append(random.integers(size, size=_SAMPLED_COLUMNS), lengths.cumsum() - 1)
        offsets = [np.flatnonzero(product(np.eye(1, size, k)[0])) - k for k in chosen]
        # A full matrix is refused before its blocks are refined.
        require_room(size * float(np.median(list(map(len, offsets[:_SAMPLED_COLUMNS])))))
        for run, last in enumerate(offsets[_SAMPLED_COLUMNS:]):  # and so is one run's full block
            if lengths[run] * last.size > _MANY_ENTRIES:
                own = lengths[:run].sum() + random.integers(lengths[run], size=_SAMPLED_COLUMNS)
                counts = [np.count_nonzero(product(np.eye(1, size, k)[0])) for k in own]
                require_room(lengths[run] * float(np.median(counts)))
        if found := _on_diagonals(product, np.unique(np.abs(np.concatenate(offsets))), weights):
            return found
    pattern = Pattern(count, *np.tril_indices(count))
    while True:
        parts = np.minimum(lengths, _PARTS)
        owner, number = np.repeat(np.arange(lengths.size), parts), counting_up(parts)
        lengths = (lengths[owner] + number) // parts[owner]
        pattern = _refined(pattern, product, weights, owner, lengths)
        if lengths.size == size:
            return pattern


def _on_diagonals(
    product: Callable[[Array], Array], offsets: Indices, weights: Array
) -> Pattern | None:
    """Return the pattern if it lies on a few given diagonals, as for a band."""
    if not 0 < offsets.size <= _MOST_DIAGONALS:
        return None
    rows = counting_up(weights.size - offsets)
    guess = Pattern(weights.size, rows, rows + np.repeat(offsets, weights.size - offsets))
    colouring, entries = Colouring(guess), np.zeros(guess.count)
    for colour, given in enumerate(colouring.entries):
        own = product(1.0 * (colouring.colours == colour))[guess.rows[given]]
        entries[given] = entries[guess.transposed[given]] = own
    errors = np.abs(product(weights) - guess.product(entries, weights))
    if not (errors <= _ROUNDING * guess.product(np.abs(entries), np.abs(weights))).all():
        return None
    return Pattern(guess.size, guess.rows[entries != 0], guess.columns[entries != 0])


def _refined(
    coarse: Pattern,
    product: Callable[[Array], Array],
    weights: Array,
    owner: Indices,
    lengths: Indices,
) -> Pattern:
    """Return the pattern of smaller blocks with some lengths, each within its `owner`."""
    colouring, first_part = Colouring(coarse), np.searchsorted(owner, np.arange(coarse.size))
    number, starts = np.arange(owner.size) - first_part[owner], lengths.cumsum() - lengths
    probes = np.repeat(colouring.colours[owner] * _PARTS + number, lengths)
    rows, columns, total = [], [], 0
    for probe in np.unique(probes).tolist():
        colour, part = divmod(probe, _PARTS)
        partner, given = np.full(coarse.size, -1), colouring.entries[colour]
        partner[coarse.rows[given]] = coarse.columns[given]
        is_hit = np.logical_or.reduceat(product(weights * (probes == probe)) != 0, starts)
        hit = np.flatnonzero(is_hit & (partner[owner] >= 0))
        column = first_part[partner[owner[hit]]] + part
        # Rounding, or a NaN, can reach a row from a block that has no such part.
        exists = owner[column.clip(max=owner.size - 1)] == partner[owner[hit]]
        exists &= column < owner.size
        rows.append(hit[exists])
        columns.append(column[exists])
        require_room(total := total + 2 * hit.size)
    return Pattern(owner.size, np.concatenate(rows), np.concatenate(columns))
