"""An extended likelihood fit of a simulated mass spectrum: a peak on a falling background."""

import math

import numpy as np

import probad as pb
from probad import distributions as d

LOW, HIGH = 100.0, 160.0  # the window of masses that are recorded, in GeV

rng = np.random.default_rng(1)
peak = rng.normal(125, 2, rng.poisson(120))
continuum = LOW + rng.exponential(30, rng.poisson(2300))
masses = np.concatenate([peak, continuum])
masses = masses[(masses >= LOW) & (masses <= HIGH)]


@pb.likelihood(
    once=lambda signal, background: -(signal + background),  # the total count is Poisson
    signal=pb.positive(start=50),
    background=pb.positive(start=1000),
    mass=pb.interval(LOW, HIGH, start=124),
    width=pb.positive(start=3),
    decay=pb.positive(start=20),
)
def spectrum(m, signal, background, mass, width, decay):
    # Each component integrates to 1 over the window, so the yields count the events within it.
    in_window = d.norm.cdf(HIGH, mass, width) - d.norm.cdf(LOW, mass, width)
    gaussian = d.norm.pdf(m, mass, width) / in_window
    exponential = math.exp((LOW - m) / decay) / (-decay * math.expm1((LOW - HIGH) / decay))
    return math.log(signal * gaussian + background * exponential)


result = pb.fit(spectrum, masses)
intervals = result.conf_int(["signal", "mass"], method="profile")

print(result)
print(f"\n95% profile intervals:\n{intervals.round(2)}")
print(f"\nThe sample holds {len(peak)} signal events, at a true mass of 125.")
