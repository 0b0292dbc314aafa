"""What the families of counts share."""

import math

from probad.distributions._core.parameters import FamilyParameter
from probad.distributions._core.sample import Sample
from probad.special._core.elementwise import jitable
from probad.special._elementary.exponential import log1p

TRIALS = FamilyParameter("n", lower=0.0, closed=(0.0,), is_integer=True)
CHANCE = FamilyParameter("p", 0.0, 1.0, closed=(0.0, 1.0))
POSITIVE_CHANCE = FamilyParameter("p", 0.0, 1.0, closed=(1.0,))
LOGIT = FamilyParameter("logit_p", closed=(-math.inf, math.inf))
MEAN = FamilyParameter("mu", lower=0.0, closed=(0.0,))

# Where each mass is less than this part of the one before, four of them make up a tail.
STEEP = 1e-4
# Starting values assume at least this relative excess of variance, even for underdispersed data.
MIN_OVERDISPERSION = 0.05
# The last float that a chance can start at, if failures are to be possible.
NEARLY_ONE = math.nextafter(1.0, 0.0)


@jitable
def log_steep_sum(first: float, second: float, third: float) -> float:
    """The log of a tail over its largest mass, from the ratios of successive masses.

    An incomplete gamma or beta function cannot serve there for a parameter on a log scale: the
    exponential underflows, and long before that the chain rule's second derivative cancels.
    """
    return log1p(first * (1.0 + second * (1.0 + third)))


def positive_mean(sample: Sample, lowest: float = 0.0) -> float:
    """The mean count above `lowest`. If there is none, half a count in one row stands in."""
    return max(sample.mean(sample.values - lowest), 0.0) or 0.5 * sample.weights.max()


def success_odds(sample: Sample, trials: float) -> float:
    """Successes over failures, which is never 0 or infinite."""
    failures = Sample(trials - sample.values[::-1], sample.weights[::-1])
    return positive_mean(sample) / positive_mean(failures)


def chance_of(odds: float) -> float:
    return min(odds / (1.0 + odds), NEARLY_ONE)
