"""Time `probad.fit`, with standard errors, against other libraries on the same data and start.

    taskset -c 0 python -m benchmarks.fit [WORKLOAD ...] [--n 1000000] [--peers DIRECTORY]

The other libraries (peers) are run by `fit_peers.py` in the given directory, each in a new process.
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

import probad as pb
from benchmarks import rows
from benchmarks.timing import PEERS_DIRECTORY, machine, median_seconds

PEERS = ["jax-trust-blocked", "jax-lbfgs-blocked", "jax-trust", "jax-lbfgs", "iminuit-s0"]
PEERS += ["iminuit-s1", "statsmodels-newton", "statsmodels-bfgs"]


def time_probad(fit_peers, workload, n):
    columns = fit_peers.make_data(workload, n)
    point = fit_peers.start(workload, columns)
    parameters = rows.MODELS[workload]
    if workload == "negbin_reg":
        data, start = (
            dict(zip("yX", columns, strict=True)),
            {"beta": point[:-1], "alpha": point[-1]},
        )
    else:
        data, start = columns[0], dict(zip(parameters, point, strict=True))
    model = pb.likelihood(**parameters)(getattr(rows, workload))

    def fit():
        return pb.fit(model, data, start=start, threads=1)

    result = fit()
    assert result.converged
    estimate, stderr = (np.hstack(list(part.values())) for part in (result.params, result.stderr))
    return median_seconds(fit), estimate, stderr


def time_peers(directory, workload, n, peers):
    command = [
        sys.executable,
        "-B",
        directory / "fit_peers.py",
        workload,
        "--n",
        str(n),
        "--peers",
        *peers,
    ]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=["weibull", "student_t", "gev", "mixture"])
    parser.add_argument("--n", type=int, default=1_000_000)
    parser.add_argument("--peers", type=Path, default=PEERS_DIRECTORY)
    parser.add_argument("--only", nargs="+", default=PEERS, choices=PEERS, help="these peers")
    args = parser.parse_args()
    script = args.peers / "fit_peers.py"
    if not script.exists():
        parser.error(f"{script} does not exist; name its directory with --peers")
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(args.peers))
    fit_peers = importlib.import_module("fit_peers")

    print(f"{args.n:,} rows, one thread. {machine('jax', 'iminuit')}\n")
    print("| Workload | probad, ms | Fastest peer | Peer, ms | Speed-up |\n|---|--:|---|--:|--:|")
    ratios = []
    for workload in args.workloads:
        seconds, estimate, stderr = time_probad(fit_peers, workload, args.n)
        best = min(
            time_peers(args.peers, workload, args.n, args.only), key=lambda peer: peer["warm_s"]
        )
        # The results must agree. The peers stop within about 0.01 standard errors.
        assert np.all(np.abs(estimate - best["estimate"]) < 0.05 * stderr)
        np.testing.assert_allclose(stderr, best["se"], rtol=0.01)
        cells = f"{seconds * 1e3:.3g}", best["peer"], f"{best['warm_s'] * 1e3:.3g}"
        ratios.append(best["warm_s"] / seconds)
        print(f"| {workload} | {' | '.join(cells)} | {ratios[-1]:.1f}× |", flush=True)
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}×")


if __name__ == "__main__":
    main()
