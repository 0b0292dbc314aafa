"""Parameters, tail series and starting values that the discrete families share."""

import math

from probad.distributions._core import FamilyParameter, Sample
from probad.special._core import jitable
from probad.special._elementary import log1p

TRIALS = FamilyParameter("n", lower=0.0, closed=(0.0,), is_integer=True)
PROBABILITY = FamilyParameter("p", 0.0, 1.0, closed=(0.0, 1.0))
POSITIVE_PROBABILITY = FamilyParameter("p", 0.0, 1.0, closed=(1.0,))
LOGIT = FamilyParameter("logit_p", closed=(-math.inf, math.inf))
MEAN = FamilyParameter("mu", lower=0.0, closed=(0.0,))

# Where successive masses fall by this ratio, four of them give a tail to rounding error.
SERIES_RATIO = 1e-4
# Starting values assume at least this relative excess of variance, even for underdispersed data.
MIN_OVERDISPERSION = 0.05
# The largest starting probability under which a failure is possible.
NEARLY_ONE = math.nextafter(1.0, 0.0)


@jitable
def log_tail_series(first: float, second: float, third: float) -> float:
    """Return log(tail/its largest mass), from the ratios of successive masses.

    This replaces the incomplete gamma or beta function for a parameter on a log scale, where the
    exponential underflows, and long before that the chain rule's second derivative cancels.
    """
    return log1p(first * (1.0 + second * (1.0 + third)))


def positive_mean(sample: Sample, lowest: float = 0.0) -> float:
    """Return the mean count above `lowest`. If that is 0, assume half a count in one row."""
    return max(sample.mean(sample.values - lowest), 0.0) or 0.5 * sample.weights.max()


def success_odds(sample: Sample, trials: float) -> float:
    """Return the ratio of successes to failures, which is never 0 or infinite."""
    failures = Sample(trials - sample.values[::-1], sample.weights[::-1])
    return positive_mean(sample) / positive_mean(failures)


def odds_to_p(odds: float) -> float:
    return min(odds / (1.0 + odds), NEARLY_ONE)
