"""The comparison of compiled third derivatives with mpmath's."""

import functools

import mpmath as mp
import numpy as np

import probad as pb
from tests.special.reference import exact_third_derivatives

TOLERANCE = 1e-10
# An entry is compared absolutely below this fraction of the largest derivative, in natural units.
ROUNDING = 1e-11
MOST = 7  # arguments of a function


def entry(i, r, s, t, point, directions):
    return point[i] + r * directions[0, i] + s * directions[1, i] + t * directions[2, i]


def moved(r, s, t, point, directions):
    """Return a tuple of MOST numbers, since an array cannot be unpacked into a call."""
    at = r, s, t, point, directions
    first = entry(0, *at), entry(1, *at), entry(2, *at), entry(3, *at)
    return *first, entry(4, *at), entry(5, *at), entry(6, *at)


@functools.cache
def directional_third(f, size):
    """Return f's derivative along three directions. Scalar sweeps compile faster than wide ones."""

    def along(r, s, t, point, directions):
        return f(*moved(r, s, t, point, directions)[:size])

    return pb.grad(pb.grad(pb.grad(along, 0), 1), 2)


def third_derivatives(f, point, varies, units):
    """Return the third derivatives in the arguments `varies`, each measured in its unit."""
    third, padded = directional_third(f, len(point)), np.resize(np.array(point, float), MOST)
    directions = np.eye(MOST)[varies] * np.array(units)[:, None]
    result = np.empty((len(varies),) * 3)
    for index in np.ndindex(result.shape):
        result[index] = third(0.0, 0.0, 0.0, padded, directions[list(index)])
    return result


def assert_third_close(
    f, exact, point, variables, units, floor=0.0, digits=120, tolerance=TOLERANCE
):
    """Compare the entries of `variables`. `floor` is the size of the lower derivatives."""
    varies = np.flatnonzero(variables)

    def at(*values):
        full = np.array([mp.mpf(each) for each in point])
        full[varies] = values
        return exact(*full)

    units = [float(units[i]) for i in varies]
    expected = exact_third_derivatives(at, [point[i] for i in varies], units, digits)
    expected *= np.einsum("i,j,k->ijk", units, units, units)
    computed = third_derivatives(f, point, varies, units)
    allowed = ROUNDING * max(floor, np.abs(expected).max())
    np.testing.assert_allclose(computed, expected, tolerance, allowed, err_msg=f"at {point}")
