"""Store mpmath's values and derivatives: python -m tests.distributions.make_references [names]

A line of a file holds x and the parameters, and for each function its value, its gradient and
the upper triangle of its Hessian.
"""

import functools
import json
import math
import struct
import sys
from pathlib import Path

import mpmath as mp
import numpy as np

from tests.distributions.table import ROWS
from tests.special.reference import exact_derivatives

FOLDER = Path(__file__).with_name("references")
FUNCTIONS = ("logpdf", "logcdf", "logsf")

# The log-probabilities that are sought in each tail.
TYPICAL_DEPTHS = (-0.9, -5, -40, -700, -3000)
OTHER_DEPTHS = (-2, -30, -700)

# Beyond these, second derivatives are not floats.
SMALLEST, LARGEST = 1e-140, 1e140
# Nearer to an edge than this part of it, a rounding of x or the edge decides the result.
NEAREST = 0.01


def load(row):
    """Each point, whether it is special, and by function the value, gradient and Hessian."""
    for line in (FOLDER / f"{row.name}.jsonl").read_text().splitlines():
        point, is_special, *parts = json.loads(line)
        yield point, is_special, dict(zip(FUNCTIONS, map(_unpacked, parts), strict=True))


def _unpacked(part):
    value, gradient, triangle = part
    hessian = np.zeros((len(gradient),) * 2)
    hessian[np.triu_indices(len(gradient))] = triangle
    return value, np.array(gradient, float), hessian + np.triu(hessian, 1).T


def _rank(x):
    return int(math.copysign(1, x)) * struct.unpack("q", struct.pack("d", abs(x)))[0]


def _at_rank(rank):
    return math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)


def _searchable(row, setting):
    """The part of the support in which points are sought."""
    lowest, highest = map(
        float, row.turn(*setting) if row.turn else row.frozen_in_scipy(*setting).support()
    )
    if row.is_discrete:
        return lowest, min(highest, 2.0**52)
    gaps = [NEAREST * max(abs(end), abs(setting[-2])) or SMALLEST for end in (lowest, highest)]
    return np.fmax(lowest + gaps[0], -LARGEST), np.fmin(highest - gaps[1], LARGEST)


def _point_at_depth(row, setting, tail, depth):
    """Near the x at which a tail is e^depth, or as far out as floats go."""
    rounded = round if row.is_discrete else float
    outward = -1 if tail == "logcdf" else 1
    end = float(_searchable(row, setting)[outward > 0])

    def is_past(x):
        with mp.workdps(30):
            return row.exact(tail, *map(mp.mpf, (rounded(x), *setting))) < depth

    # Step outwards first: mpmath can take very long over a point that is needlessly far.
    inner = outer = float(row.frozen_in_scipy(*setting).median())
    step = float(np.diff(row.frozen_in_scipy(*setting).ppf([0.4, 0.6]))[0]) or 1.0
    while outer != end and not is_past(outer):
        inner, outer = outer, min(outer + outward * step, end, key=lambda x: outward * x)
        step *= 4
    inner, outer = _rank(inner), _rank(outer)
    while abs(outer - inner) > 2**30:
        middle = (inner + outer) // 2
        inner, outer = (inner, middle) if is_past(_at_rank(middle)) else (middle, outer)
    return rounded(float(f"{_at_rank(inner):.7g}"))


def _derivatives(row, point, is_special):
    varies = np.flatnonzero(row.variables())
    units = np.take(row.units(*point), varies).tolist()

    def at(name, *values):
        full = list(map(mp.mpf, point))
        for position, value in zip(varies, values, strict=True):
            full[position] = value
        return row.exact(name, *full)

    for name in FUNCTIONS:
        value, gradient, hessian = exact_derivatives(
            functools.partial(at, name),
            np.take(point, varies).tolist(),
            units,
            digits=5 * row.digits if is_special else row.digits,
        )
        triangle = hessian[np.triu_indices(len(varies))]
        yield value, [float(f"{g:.12g}") for g in gradient], [float(f"{h:.9g}") for h in triangle]


def make(row):
    points = {}
    for setting in row.settings:
        for depth in TYPICAL_DEPTHS if setting is row.settings[0] else OTHER_DEPTHS:
            for tail in FUNCTIONS[1:]:
                points[_point_at_depth(row, setting, tail, depth), *setting] = False
    points |= dict.fromkeys(row.points, True)
    lines = [
        json.dumps([point, is_special, *_derivatives(row, point, is_special)], separators=",:")
        for point, is_special in points.items()
    ]
    (FOLDER / f"{row.name}.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    rows = {row.name: row for row in ROWS}
    for name in sys.argv[1:] or rows:
        make(rows[name])
