"""A mixed model on a density of your own: the reaction times of 25 simulated subjects.

Evidence builds up at the rate `drift`, with noise, and the subject responds when it reaches
`threshold`. Subjects differ in their drift, and in how much a hard task slows it.
"""

import math

import numpy as np
import pandas as pd

import probad as pb


@pb.likelihood(drift=pb.positive(), threshold=pb.positive())
def first_passage(seconds, drift, threshold):
    gap = threshold - drift * seconds
    return math.log(threshold / math.sqrt(math.tau * seconds**3)) - gap * gap / (2 * seconds)


rng = np.random.default_rng(4)
subject, hard = np.repeat(np.arange(25), 60), np.tile([0, 1], 750)
easy_log_drift, slowing = rng.normal([1.2, -0.4], [0.3, 0.15], size=(25, 2))[subject].T
seconds = rng.wald(2.0 / np.exp(easy_log_drift + slowing * hard), 2.0**2)
trials = pd.DataFrame({"subject": [f"s{k}" for k in subject], "hard": hard, "seconds": seconds})

model = pb.regression(first_passage, "~ hard + (1 + hard | subject)", main="drift")
result = pb.fit(model, trials)
spreads = result.conf_int("drift_subject_sd", method="profile")
slopes = result.latent["drift_subject"].xs("hard", level=1).sort_values("mode")
most_slowed = slopes.index[0]

new = pd.DataFrame({"hard": 1, "subject": [most_slowed, "someone new"]})
drifts = result.predict(new.set_index("subject", drop=False), "drift")

print(f"{result}\n")
print(f"Profile intervals for the spread between subjects:\n{spreads.round(2)}\n")
print(f"The hard task slows {most_slowed} the most.")
print(f"Drift in the hard task:\n{drifts.round(2)}")
