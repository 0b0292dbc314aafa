"""Fit a built-in family and a hand-written density to the same data, and compare them.

python examples/quickstart.py                    the ball bearings below
python examples/quickstart.py FILE.csv COLUMN    a column of your own
"""

import math
import sys

import numpy as np
from csv_column import read_column

import probad as pb
from probad import distributions as d

# Millions of revolutions before each of 23 ball bearings failed. J. Lieblein and M. Zelen (1956),
# "Statistical investigation of the fatigue life of deep-groove ball bearings", Journal of Research
# of the National Bureau of Standards 57, 273-316. A work of the US government: public domain.
BEARINGS = [
    *(17.88, 28.92, 33.00, 41.52, 42.12, 45.60, 48.48, 51.84, 51.96, 54.12, 55.56, 67.80),
    *(68.64, 68.64, 68.88, 84.12, 93.12, 98.64, 105.12, 105.84, 127.92, 128.04, 173.40),
]


@pb.likelihood(loc=pb.real(), scale=pb.positive())
def gumbel(x, loc, scale):
    """The log-density of one observation. probad derives its gradient and Hessian."""
    z = (x - loc) / scale
    return -z - math.exp(-z) - math.log(scale)


def compare(x):
    family = d.weibull_min if np.nanmin(x) > 0 else d.norm
    built_in = pb.fit(family, x, nan_policy="omit")
    start = {"loc": np.nanmean(x), "scale": np.nanstd(x) or 1.0}
    by_hand = pb.fit(gumbel, x, start=start, nan_policy="omit")
    print(built_in, by_hand, sep="\n\n")
    if built_in.converged and by_hand.converged:
        better = family.name if built_in.aic < by_hand.aic else "gumbel"
        print(f"\nAIC prefers {better}, by {abs(built_in.aic - by_hand.aic):.2f}.")


def main(arguments):
    if len(arguments) not in (0, 2):
        sys.exit(__doc__)
    try:
        x = read_column(*arguments) if arguments else BEARINGS
    except (OSError, ValueError) as error:
        sys.exit(f"{arguments[0]}: {error}")
    compare(x)


if __name__ == "__main__":
    main(sys.argv[1:])
