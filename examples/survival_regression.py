"""A Weibull regression for a simulated trial with right-censored survival times."""

import math

import numpy as np
import pandas as pd

import probad as pb
from probad import distributions as d

rng = np.random.default_rng(2)
age, treated = rng.uniform(40, 80, 300), rng.integers(0, 2, 300)
lifetime = np.exp(5 - 0.03 * age + 0.5 * treated) * rng.weibull(1.5, 300)
follow_up = rng.uniform(12, 60, 300)
trial = pd.DataFrame({"age": age, "treated": treated})
trial["months"], trial["died"] = np.minimum(lifetime, follow_up), lifetime <= follow_up


@pb.likelihood(shape=pb.positive(), b0=pb.real(), b_age=pb.real(), b_treated=pb.real())
def survival(months, died, age, treated, shape, b0, b_age, b_treated):
    scale = math.exp(b0 + b_age * age + b_treated * treated)
    if died:
        return d.weibull_min.logpdf(months, shape, scale=scale)
    return d.weibull_min.logsf(months, shape, scale=scale)  # censored at the last visit


def hazard_ratio(shape, b_treated):
    return math.exp(-shape * b_treated)


result = pb.fit(survival, trial)
ratio = result.derived(hazard_ratio, method="profile")

print(f"{trial.died.sum()} of {len(trial)} patients died.\n\n{result}")
print(f"\n95% Wald intervals:\n{result.conf_int().round(3)}")
print(f"\nHazard ratio: {ratio.estimate:.2f} (true value {hazard_ratio(1.5, 0.5):.2f})")
print(f"95% profile interval: {ratio.lower:.2f} to {ratio.upper:.2f}")
