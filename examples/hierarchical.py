"""One hierarchical model through `fit`, `laplace` and `sample`: harvests on 20 simulated farms.

The mode maximises over the farms' levels, which `sample` integrates out, so it comes with the
problem `joint_mode`. Its estimate of their spread is a little low. With `level` declared by
`pb.latent`, `fit` and `laplace` would integrate the levels out too.
"""

import numpy as np

import probad as pb
from probad import distributions as d


@pb.likelihood(
    mean=pb.real(), spread=pb.positive(), level=pb.real(shape="farms"), noise=pb.positive()
)
def field(harvest, farm, level, noise):
    return d.norm.logpdf(harvest, level[farm], noise)


def prior(mean, spread, level, noise):
    """The farms' levels come from one population, with an unknown mean and spread."""
    lp = d.norm.logpdf(mean, 5, 10) + d.lognorm.logpdf(spread, 1) + d.lognorm.logpdf(noise, 1)
    for each in level:
        lp += d.norm.logpdf(each, mean, spread)
    return lp


def main():
    random = np.random.default_rng(7)
    farm = np.repeat(np.arange(20), 12)
    harvest = random.normal(random.normal(8.0, 1.5, 20)[farm], 0.8)
    data = {"harvest": harvest, "farm": farm, "farms": 20}

    results = {
        "Posterior mode": pb.fit(field, data, prior=prior),
        "Laplace approximation": pb.laplace(field, data, prior=prior),
        "NUTS": pb.sample(field, data, prior=prior, seed=1),
    }
    for title, result in results.items():
        table = result.summary().loc[["mean", "spread", "noise"]].iloc[:, :2]
        print(f"{title}\n{table.round(3)}\n")
    *_, draws = results.values()
    print(f"Farm 0 beats farm 5 with probability {draws.derived(_first_is_better).mean():.2f}.")
    return results.values()


def _first_is_better(level):
    return level[0] > level[5]


if __name__ == "__main__":
    main()
