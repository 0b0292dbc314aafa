"""A regression on the Crystal Ball density: how a detector's peak drifts and widens.

The peak has a normal core, and a power-law tail from lost energy that would bias a linear model.
"""

import numpy as np
import pandas as pd

import probad as pb
from probad import distributions as d

rng = np.random.default_rng(3)
events = pd.DataFrame({"temperature": rng.uniform(15, 30, 4000)})
events["region"] = rng.choice(["barrel", "endcap"], len(events))
position = 91.2 - 0.08 * (events.temperature - 20)
width = np.where(events.region == "endcap", 2.4, 1.5)
events["energy"] = d.crystalball.rvs(1.2, 5.0, position, width, random_state=rng)

formula = "energy ~ I(temperature - 20)"
result = pb.fit(pb.regression(d.crystalball, formula, scale="~ region"), events)
one_width = pb.fit(pb.regression(d.crystalball, formula), events)
normal = pb.fit(pb.regression(d.norm, formula, scale="~ region"), events)


def chance_below_cut(cut, beta, m, loc, scale):
    return d.crystalball.cdf(cut, beta, m, loc, scale)


new = pd.DataFrame({"temperature": 28.0, "region": ["barrel", "endcap"], "cut": 85.0})
lost = result.predict(new.set_index("region", drop=False), chance_below_cut, link="logit")

print(f"{result}\n")
print(pb.compare({"crystalball": result, "one width": one_width, "normal": normal}).round(1))
print(f"\nThe regions differ in width: p = {pb.lr_test(one_width, result).p_value:.1g}")
print(f"\nShare of events below 85 at 28 degrees:\n{lost.round(4)}\n")
for name, fit in (("crystalball", result), ("normal", normal)):
    print(f"Skewness of the {name} residuals: {fit.residuals().skew():.2f}")
