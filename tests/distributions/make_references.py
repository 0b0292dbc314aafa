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
TYPICAL_LEVELS = (-0.9, -5, -40, -700, -3000)
OTHER_LEVELS = (-2, -30, -700)

# Beyond these, second derivatives overflow or underflow.
SMALLEST, LARGEST = 1e-140, 1e140
# Within this relative distance of an endpoint, rounding errors in x or in it dominate.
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


def _ordinal(x):
    return int(math.copysign(1, x)) * struct.unpack("q", struct.pack("d", abs(x)))[0]


def _from_ordinal(ordinal):
    return math.copysign(struct.unpack("d", struct.pack("q", abs(ordinal)))[0], ordinal)


def _searchable(row, setting):
    """The part of the support in which points are sought."""
    lowest, highest = map(
        float, row.period(*setting) if row.period else row.frozen_in_scipy(*setting).support()
    )
    if row.is_discrete:
        return lowest, min(highest, 2.0**52)
    loc = setting[-2] if row.has_loc_scale else 0
    gaps = [NEAREST * max(abs(end), abs(loc)) or SMALLEST for end in (lowest, highest)]
    return np.fmax(lowest + gaps[0], -LARGEST), np.fmin(highest - gaps[1], LARGEST)


def _point_at_level(row, setting, tail, level):
    """Return an x at which a log-tail is near `level`, or the farthest x that is searched."""
    rounded = round if row.is_discrete else float
    outward = -1 if tail == "logcdf" else 1
    end = float(_searchable(row, setting)[outward > 0])

    def is_past(x):
        with mp.workdps(30):
            return row.exact(tail, *map(mp.mpf, (rounded(x), *setting))) < level

    # Step outwards first: mpmath can take very long over a point that is needlessly far.
    inner = outer = float(row.frozen_in_scipy(*setting).median())
    step = float(np.diff(row.frozen_in_scipy(*setting).ppf([0.4, 0.6]))[0]) or 1.0
    while outer != end and not is_past(outer):
        inner, outer = outer, min(outer + outward * step, end, key=lambda x: outward * x)
        step *= 4
    inner, outer = _ordinal(inner), _ordinal(outer)
    while abs(outer - inner) > 2**30:
        middle = (inner + outer) // 2
        inner, outer = (inner, middle) if is_past(_from_ordinal(middle)) else (middle, outer)
    return rounded(float(f"{_from_ordinal(inner):.7g}"))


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
        for level in TYPICAL_LEVELS if setting is row.settings[0] else OTHER_LEVELS:
            for tail in FUNCTIONS[1:]:
                points[_point_at_level(row, setting, tail, level), *setting] = False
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
