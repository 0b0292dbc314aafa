"""The sea level that is exceeded once in 100 years, from 60 simulated annual maxima."""

import probad as pb
from probad import distributions as d

# SciPy's shape c is minus the ξ of the extreme-value literature, so this tail is heavy.
truth = {"c": -0.1, "loc": 3.9, "scale": 0.2}
maxima = d.genextreme.rvs(**truth, size=60, random_state=1)


def hundred_year_level(c, loc, scale):
    return d.genextreme.isf(1 / 100, c, loc, scale)


result = pb.fit(d.genextreme, maxima)
wald = result.derived(hundred_year_level)
profile = result.derived(hundred_year_level, method="profile")

print(result)
print(f"\n100-year level: {wald.estimate:.2f} m (true value {hundred_year_level(**truth):.2f})")
print(f"95% Wald interval:    {wald.lower:.2f} to {wald.upper:.2f}")
# The likelihood is skewed towards high levels, which the symmetric Wald interval cannot show.
print(f"95% profile interval: {profile.lower:.2f} to {profile.upper:.2f}")
