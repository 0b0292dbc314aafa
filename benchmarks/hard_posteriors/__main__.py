"""Compare the divergences and the tails of `probad.sample` with NumPyro's, on hard posteriors.

    python -m benchmarks.hard_posteriors [--half tuning] [--seeds 4] [--first-seed 0] [--alone]

Divergences are per run of 4,000 draws. The tail error is the worst of the 1% tails' shares of all
the draws, in Monte Carlo standard errors. Efficiency is the least bulk ESS per 1,000 gradients.
"""

import argparse
import warnings

import numpy as np

import probad as pb
from benchmarks.hard_posteriors.battery import HELD_OUT, TUNING, tail_errors
from probad.mcmc import convergence

HALVES = {"tuning": TUNING, "held-out": HELD_OUT}


def in_probad(case):
    def run(seed):
        result = case.sample(seed=seed, threads=1)
        gradients = result._warmup_steps + result.stats["n_steps"].sum()
        return result, result.stats["diverging"].sum(), gradients

    return run


def cells(runs, quantiles):
    draws, divergences, gradients = zip(*runs, strict=True)
    worst = np.abs(list(tail_errors(draws, quantiles).values())).max()
    ess = [min(convergence.mixing(run[name]).ess_bulk.min() for name in run) for run in draws]
    efficiency = 1000 * np.median(np.divide(ess, gradients))
    return f"{np.mean(divergences):.1f} | {worst:.1f} | {efficiency:.3g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--half", choices=HALVES, default="held-out")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="leave NumPyro out")
    args = parser.parse_args()
    warnings.simplefilter("ignore", pb.ProbadWarning)
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    titles = ["Runs with a problem", "Divergences", "Tail error", "Efficiency"]
    titles += [] if args.alone else [f"NumPyro's {title.lower()}" for title in titles[1:]]
    print(f"| Posterior | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}")
    for name, case in HALVES[args.half].items():
        quantiles, runs = case.quantiles(), list(map(in_probad(case), seeds))
        row = [name, str(sum(bool(run[0].problems) for run in runs)), cells(runs, quantiles)]
        if not args.alone:
            from benchmarks.hard_posteriors import in_numpyro

            row.append(cells(map(in_numpyro.sampler(case), seeds), quantiles))
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
