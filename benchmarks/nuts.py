"""Effective draws per second from a whole `probad.sample`, beside the tuned peers.

    taskset -c 0 python -m benchmarks.nuts [MODEL ...] [--peers DIRECTORY] [--metrics]

The peers are those of `nuts_peers.py` in the given directory, which also scores our draws. With
--metrics, compare probad's own metrics on some posteriors instead.
"""

import argparse
import importlib
import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import probad as pb
from benchmarks import posteriors
from benchmarks.timing import machine
from probad.mcmc.estimation import KINDS

SEEDS = {"eight_schools": 15, "kidiq": 9, "garch": 5, "radon": 3}
# Each of the others takes minutes on radon, or does not finish.
RADON_PEERS = ["nutpie-diag"]
CACHE = tempfile.TemporaryDirectory()  # the peers keep writing to the first one that they are given


def timed_runs(name, seeds, **options):
    """The draws and the seconds for each seed, once everything is compiled."""
    arguments = getattr(posteriors, name)(posteriors.load(name)) | options
    pb.sample(**arguments, warmup=10, draws=10, threads=1)
    for seed in range(1, seeds + 1):
        start = time.perf_counter()
        result = pb.sample(**arguments, seed=seed, threads=1)
        yield result, time.perf_counter() - start


def score_in_turns(nuts_peers, model, peer):
    """Our runs and the peer's alternate, so that a change in the machine's speed affects both."""
    (name, parameters), (library, _, variant) = nuts_peers.MODELS[model], peer.partition("-")
    data, ours, theirs = nuts_peers.load_data(model, posteriors.DIRECTORY), [], []
    _, run = getattr(nuts_peers, f"peer_{library}")(model, data, variant, Path(CACHE.name))
    for seed, (result, seconds) in enumerate(timed_runs(name, SEEDS[model]), 1):
        theirs.append(nuts_peers.summarise(*run(seed)[:3]))
        draws = dict(result)
        if model == "garch":
            draws["beta1"] = draws["share"] * (1 - draws["alpha1"])
        gradients = result._warmup_steps + result.stats["n_steps"].sum()
        ours.append(nuts_peers.summarise({k: draws[k] for k in parameters}, seconds, gradients))
    return ours, theirs


def median(runs, key):
    return statistics.median(run[key] for run in runs)


def beside_peers(models, directory, chosen):
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(directory))
    environment = dict(os.environ)
    nuts_peers = importlib.import_module("nuts_peers")
    if os.environ != environment:  # the peers' tuning of malloc and BLAS acts only at start-up
        os.execv(sys.executable, sys.orig_argv)
    print(f"{machine('nutpie', 'numpyro', 'cmdstanpy')}\n")
    print("| Model | probad, ESS/s | ESS per 1,000 gradients | Best peer | Its ESS/s | Ratio |")
    print("|---|--:|--:|---|--:|--:|")
    for model in models or nuts_peers.MODELS:
        peers = chosen or (RADON_PEERS if model == "radon" else nuts_peers.PEERS)
        scores = {peer: score_in_turns(nuts_peers, model, peer) for peer in peers}
        peer = max(scores, key=lambda peer: median(scores[peer][1], "ess_per_s"))
        ours, theirs = scores[peer]
        for name, (mean, sd) in theirs[0]["mean_sd"].items():  # the same posterior
            assert abs(ours[0]["mean_sd"][name][0] - mean) < 0.25 * sd, name
        rate, its_rate = (median(runs, "ess_per_s") for runs in (ours, theirs))
        cells = f"{rate:,.0f} | {median(ours, 'ess_per_1000_grads'):.0f} | {peer} | {its_rate:,.0f}"
        print(f"| {model} | {cells} | {rate / its_rate:.1f}× |", flush=True)


def by_metric(names):
    print(f"{machine()}\n\n| ESS/s | {' | '.join(KINDS)} |\n|---|{'--:|' * len(KINDS)}")
    for name in names or posteriors.QUICK:
        rates = [
            statistics.median(
                result.summary()["ess_bulk"].min() / seconds
                for result, seconds in timed_runs(name, 3, metric=metric)
            )
            for metric in KINDS
        ]
        print(f"| {name} | {' | '.join(f'{rate:,.0f}' for rate in rates)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--peers", type=Path, default=Path(__file__).parents[2] / "shared/peers")
    parser.add_argument("--only", nargs="+", metavar="PEER", help="run just these peers")
    parser.add_argument("--metrics", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore", pb.ProbadWarning)
    if args.metrics:
        by_metric(args.models)
    elif (args.peers / "nuts_peers.py").exists():
        beside_peers(args.models, args.peers, args.only)
    else:
        parser.error(f"{args.peers} has no nuts_peers.py; name its directory with --peers")


if __name__ == "__main__":
    main()
