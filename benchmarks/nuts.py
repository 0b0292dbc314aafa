"""Compare the effective draws per second of `probad.sample` with those of other samplers.

    taskset -c 0 python -m benchmarks.nuts [MODEL ...] [--peers DIRECTORY] [--all] [--metrics]

The other samplers (peers) are run by `nuts_peers.py` in the given directory, which also scores
probad's draws. By default, only the fastest peers for each model are run. With --metrics, compare
probad's own mass matrices instead.
"""

import argparse
import importlib
import os
import statistics
import sys
import time
import warnings
from pathlib import Path

import probad as pb
from benchmarks import posteriors
from benchmarks.timing import PEERS_DIRECTORY, machine
from probad.mcmc.adaptation.mass_matrix import METRICS

SEEDS = {"eight_schools": 21, "kidiq": 15, "garch": 11, "radon": 3}
# The other peers give less than half the effective draws per second.
FASTEST = {
    "eight_schools": ["numpyro", "nutpie-diag"],
    "kidiq": ["nutpie-low_rank"],
    "garch": ["numpyro"],
    "radon": ["nutpie-diag"],
}


def timed_runs(name, seeds, **options):
    """Yield the draws and the time for each seed, after a run that compiles everything."""
    arguments = getattr(posteriors, name)(posteriors.load(name)) | options
    pb.sample(**arguments, warmup=10, draws=10, threads=1)
    for seed in range(1, seeds + 1):
        start = time.perf_counter()
        result = pb.sample(**arguments, seed=seed, threads=1)
        yield result, time.perf_counter() - start


def score_interleaved(nuts_peers, model, peers, cache):
    """Score probad and the peers in alternation, so that drift in the machine's speed is shared."""
    (name, parameters), runners = nuts_peers.MODELS[model], {}
    data = nuts_peers.load_data(model, posteriors.DIRECTORY)
    for peer in peers:
        library, _, variant = peer.partition("-")
        _, runners[peer] = getattr(nuts_peers, f"peer_{library}")(model, data, variant, cache)
    ours, theirs = [], {peer: [] for peer in peers}
    for seed, (result, seconds) in enumerate(timed_runs(name, SEEDS[model]), 1):
        for peer, run in runners.items():
            theirs[peer].append(nuts_peers.summarise(*run(seed)[:3]))
        draws = dict(result)
        if model == "garch":
            draws["beta1"] = draws["share"] * (1 - draws["alpha1"])
        gradients = result._warmup_steps + result.stats["n_steps"].sum()
        ours.append(nuts_peers.summarise({k: draws[k] for k in parameters}, seconds, gradients))
    return ours, theirs


def median(runs, key):
    return statistics.median(run[key] for run in runs)


def import_peers(directory):
    if not (directory / "nuts_peers.py").exists():
        sys.exit(f"{directory} has no nuts_peers.py; name its directory with --peers")
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(directory))
    environment = dict(os.environ)
    nuts_peers = importlib.import_module("nuts_peers")
    if os.environ != environment:  # the peers' tuning of malloc and BLAS acts only at start-up
        os.execv(sys.executable, sys.orig_argv)
    return nuts_peers


def compare_with_peers(args):
    nuts_peers, ratios = import_peers(args.peers), []
    args.cache.mkdir(parents=True, exist_ok=True)
    print(f"{machine('nutpie', 'numpyro', 'cmdstanpy')}\n")
    print("| Model | probad, ESS/s | ESS per 1,000 gradients | Best peer | Its ESS/s | Ratio |")
    print("|---|--:|--:|---|--:|--:|")
    for model in args.models or nuts_peers.MODELS:
        # On radon each of the others takes minutes, or does not finish.
        peers = nuts_peers.PEERS if args.all and model != "radon" else FASTEST[model]
        ours, theirs = score_interleaved(
            nuts_peers, model, args.only or peers, args.cache.resolve()
        )
        peer = max(theirs, key=lambda peer: median(theirs[peer], "ess_per_s"))
        for name, (mean, sd) in theirs[peer][0]["mean_sd"].items():  # the same posterior
            assert abs(ours[0]["mean_sd"][name][0] - mean) < 0.25 * sd, name
        rate, its_rate = (median(runs, "ess_per_s") for runs in (ours, theirs[peer]))
        ratios.append(rate / its_rate)
        cells = f"{rate:,.0f} | {median(ours, 'ess_per_1000_grads'):.0f} | {peer} | {its_rate:,.0f}"
        print(f"| {model} | {cells} | {ratios[-1]:.1f}× |", flush=True)
    print(f"| Geometric mean | | | | | {statistics.geometric_mean(ratios):.1f}× |")


def by_metric(names):
    print(f"{machine()}\n\n| ESS/s | {' | '.join(METRICS)} |\n|---|{'--:|' * len(METRICS)}")
    for name in names or posteriors.QUICK:
        rates = [
            statistics.median(
                result.summary()["ess_bulk"].min() / seconds
                for result, seconds in timed_runs(name, 3, metric=metric)
            )
            for metric in METRICS
        ]
        print(f"| {name} | {' | '.join(f'{rate:,.0f}' for rate in rates)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--peers", type=Path, default=PEERS_DIRECTORY)
    parser.add_argument("--all", action="store_true", help="run the slower peers too")
    parser.add_argument("--only", nargs="+", metavar="PEER", help="run just these peers")
    cache = Path.home() / ".cache/probad-nuts-peers"
    parser.add_argument("--cache", type=Path, default=cache, help="for the peers' compiled models")
    parser.add_argument("--metrics", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore", pb.ProbadWarning)
    if args.metrics:
        by_metric(args.models)
    else:
        compare_with_peers(args)


if __name__ == "__main__":
    main()
