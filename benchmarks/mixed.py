"""Time mixed models and a state-space model against glmmTMB, lme4, TMB, mixedlm and GPBoost.

    taskset -c 0 python -m benchmarks.mixed [speed] [scaling] [large] [--peers DIRECTORY]

Times are the CPU time of the whole call from a DataFrame, with standard errors and all checks, on
one thread. The other libraries (peers) are run by `mixed_peers.py` in the given directory, which
says what they need. Each measurement of probad has a new process, and memory needs Linux.
"""

import argparse
import importlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd

import probad as pb
from benchmarks.timing import PEERS_DIRECTORY, machine, peak_bytes
from probad import distributions as d

PARTS = ("speed", "scaling", "large")
FAMILIES = {"poisson_intercepts": "poisson", "logit_slopes": "bernoulli", "crossed": "bernoulli"}


@pb.model(
    a=pb.real(), b=pb.real(), sd=pb.positive(), phi=pb.interval(-1, 1), u=pb.latent(shape="y")
)
def ar1(y, x1, a, b, sd, phi, u):
    step = sd * math.sqrt(1 - phi * phi)
    total = d.norm.logpdf(u[0], 0, sd)
    for t in range(1, len(u)):
        total += d.norm.logpdf(u[t], phi * u[t - 1], step)
    for t in range(len(u)):
        total += d.poisson_log.logpmf(y[t], a + b * x1[t] + u[t])
    return total


def load_peers(directory):
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(directory))
    return importlib.import_module("mixed_peers")


def measure(peers, workload, scale, repeats):
    """Fit in this process: first at the workload's own size, which compiles, and then timed."""

    def fit(frame):
        start, formula = time.process_time(), peers.FORMULAS.get(workload)
        model = pb.regression(FAMILIES[workload], formula) if formula else ar1
        result = pb.fit(model, frame, threads=1)
        # With many groups the errors are so small that the bias of Laplace's method matters.
        allowed = set() if scale == "1" else {"poor_approximation"}
        assert result.converged and {each.code for each in result.problems} <= allowed, result
        return time.process_time() - start, result.loglik

    frame, start = pd.DataFrame(peers.make_data(workload)), time.perf_counter()
    fit(frame)
    first = time.perf_counter() - start  # the compiler is another process, so this is wall time
    if scale == "large":
        frame = large_table()
    elif scale != "1":
        frame = pd.DataFrame(peers.make_data(workload, float(scale)))
    runs = []
    rise, peak = peak_bytes(lambda: runs.append(fit(frame)))
    runs += [fit(frame) for _ in range(repeats - 1)]
    seconds = statistics.median(each for each, _ in runs)
    return {"first": first, "seconds": seconds, "loglik": runs[0][1], "rise": rise, "peak": peak}


def large_table(rows=10**6, groups=10**5):
    """Simulate the Poisson workload with ten rows in a group."""
    rng = np.random.default_rng(0)
    g, x = rng.permutation(rows) % groups, rng.standard_normal((3, rows))
    eta = 0.5 + [0.3, -0.2, 0.1] @ x + 0.6 * rng.standard_normal(groups)[g]
    return pd.DataFrame({"y": rng.poisson(np.exp(eta)), "x1": x[0], "x2": x[1], "x3": x[2], "g": g})


def in_new_process(args, workload, scale="1", repeats=1, cache=None):
    command = [sys.executable, "-m", "benchmarks.mixed", "--peers", str(args.peers)]
    command += ["--measure", workload, scale, str(repeats)]
    environment = os.environ | ({"PROBAD_CACHE_DIR": cache} if cache else {})
    return json.loads(subprocess.check_output(command, env=environment))


def speed(args, peers):
    print(
        "| Workload | probad, s | "
        + " | ".join(args.only)
        + " | Speed-up | Empty cache | New model |"
    )
    print("|---|" + "--:|" * (len(args.only) + 4))
    ratios, compile_seconds = [], math.nan
    with tempfile.TemporaryDirectory() as build:
        for workload in args.workloads:
            with tempfile.TemporaryDirectory() as empty_cache:
                own = in_new_process(args, workload, repeats=9, cache=empty_cache)
            with tempfile.TemporaryDirectory() as cache:  # filled by a model of another kind
                in_new_process(args, "crossed" if workload == "ar1" else "ar1", cache=cache)
                firsts = own["first"], in_new_process(args, workload, cache=cache)["first"]
            theirs = {}
            for peer in (each for each in args.only if each in peers.WORKLOADS[workload]):
                command = [sys.executable, "-B", peers.__file__, workload, "--peers", peer]
                line = subprocess.check_output([*command, "--build", build]).splitlines()[-1]
                answer = json.loads(line)
                assert -1e-3 < own["loglik"] - answer["loglik"] < (0.02 if peer == "lme4" else 1e-3)
                theirs[peer] = answer["cpu_s"]
                compile_seconds = answer.get("compile_s") or compile_seconds
            ratios.append(min(theirs.values(), default=math.nan) / own["seconds"])
            cells = [f"{theirs[peer]:.3g}" if peer in theirs else "-" for peer in args.only]
            cells = [f"{own['seconds']:.3g}", *cells, f"{ratios[-1]:.1f}×"]
            cells += [f"{each:.1f}" for each in firsts]
            print(f"| {workload} | {' | '.join(cells)} |", flush=True)
    print(f"\nGeometric mean {math.exp(np.log(ratios).mean()):.1f}× the fastest peer.")
    print(f"The last two columns time a first fit. TMB compiles in {compile_seconds:.0f} s.\n")


def scaling(args, peers):
    print("| Workload | Ten times the size: time | memory |\n|---|--:|--:|")
    for workload in args.workloads:
        small, large = (
            in_new_process(args, workload, "1", 7),
            in_new_process(args, workload, "10", 3),
        )
        time_ratio, memory_ratio = (large[key] / small[key] for key in ("seconds", "rise"))
        print(f"| {workload} | {time_ratio:.1f}× | {memory_ratio:.1f}× |", flush=True)
    print()


def large(args, peers):
    own = in_new_process(args, "poisson_intercepts", "large")
    print(f"10⁶ rows in 10⁵ groups: {own['seconds']:.1f} s, {own['peak'] / 1e9:.2f} GB in all.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--peers", type=Path, default=PEERS_DIRECTORY)
    parser.add_argument("--workloads", nargs="+", default=[*FAMILIES, "ar1"])
    parser.add_argument("--only", nargs="*", help="these peers")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not (args.peers / "mixed_peers.py").exists():
        parser.error(f"{args.peers} has no mixed_peers.py; name its directory with --peers")
    peers = load_peers(args.peers)
    if args.measure:
        workload, scale, repeats = args.measure
        print(json.dumps(measure(peers, workload, scale, int(repeats))))
        return
    args.only = peers.PEERS if args.only is None else args.only
    print(f"One thread. {machine()}\n")
    for part in args.parts:
        {"speed": speed, "scaling": scaling, "large": large}[part](args, peers)


if __name__ == "__main__":
    main()
