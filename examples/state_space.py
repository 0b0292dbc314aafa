"""A nonlinear state-space model: 80 simulated years of a population that is only partly counted.

The log of its size follows Ricker's model, with noise. Counts are Poisson, with some years missed.
`fit` integrates out the sizes, and estimates them for those years and for five more.
"""

import math

import numpy as np

import probad as pb
from probad import distributions as d


@pb.model(
    growth=pb.positive(start=0.5),
    capacity=pb.positive(start=20),
    noise=pb.positive(),
    log_size=pb.latent(shape="counts", start=3),
)
def ricker(counts, growth, capacity, noise, log_size):
    total = 0.0  # the first year's state has a flat distribution
    for t in range(1, len(counts)):
        expected = log_size[t - 1] + growth * (1 - math.exp(log_size[t - 1]) / capacity)
        total += d.norm.logpdf(log_size[t], expected, noise)
    for t in range(len(counts)):
        if not math.isnan(counts[t]):
            total += d.poisson_log.logpmf(counts[t], log_size[t])
    return total


rng = np.random.default_rng(1)
sizes = np.full(85, 5.0)
for year in range(1, len(sizes)):
    sizes[year] = sizes[year - 1] * rng.lognormal(0.4 * (1 - sizes[year - 1] / 60), 0.2)
counts = rng.poisson(sizes).astype(float)
counts[30:34] = counts[80:] = np.nan

result = pb.fit(ricker, {"counts": counts})
estimated = result.derived(lambda log_size: np.exp(log_size), link="log")

print(f"{result}\n")
print(f"The years without a count:\n{estimated[np.isnan(counts)].round(1)}")
