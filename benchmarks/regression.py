"""Time logistic and Poisson regressions from a DataFrame against statsmodels and glum.

    taskset -c 0 python -m benchmarks.regression [WORKLOAD ...] [--rows 1000000] [--peers DIRECTORY]

Times are the CPU time of the whole call, with standard errors, on one thread. The other libraries
(peers) are run by `regression_peers.py` in the given directory, in a new process. Memory is the
rise in the resident set's peak during a call, which needs Linux.
"""

import argparse
import functools
import importlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd

import probad as pb
from benchmarks.timing import PEERS_DIRECTORY, machine, peak_bytes

FAMILIES = {"logistic": "bernoulli", "poisson": "poisson"}
PEERS = ["statsmodels", "glum", "glum-columns"]
NEW_FORMULAS = ["y ~ x0 * x1 + I(x2**2)", "y ~ x3 + g", "y ~ g * x4 + bs(x5, df=4)"]


def fit(workload, formula, frame):
    result = pb.fit(pb.regression(FAMILIES[workload], formula), frame, threads=1)
    assert result.converged and not result.problems
    return result


def cpu_seconds(*arguments):
    start = time.process_time()
    fit(*arguments)
    return time.process_time() - start


def time_peers(script, workload, rows, peers):
    command = [sys.executable, "-B", script, workload, "--rows", str(rows), "--peers", *peers]
    return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(FAMILIES))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--peers", type=Path, default=PEERS_DIRECTORY)
    parser.add_argument("--only", nargs="*", default=PEERS, choices=PEERS, help="these peers")
    args = parser.parse_args()
    script = args.peers / "regression_peers.py"
    if not script.exists():
        parser.error(f"{script} does not exist; name its directory with --peers")
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(args.peers))
    peers = importlib.import_module("regression_peers")

    versions = machine(*dict.fromkeys(peer.partition("-")[0] for peer in args.only))
    print(f"{args.rows:,} rows, {1 + len(peers.COLUMNS)} coefficients, one thread. {versions}\n")
    columns = ["Workload", "probad, s", *(f"{peer}, s (speed-up)" for peer in args.only)]
    columns += ["Memory, design matrices", "Slowest new formula at 1,000 rows, s"]
    print(f"| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")
    for workload in args.workloads:
        call = workload, peers.FORMULA, pd.DataFrame(peers.make_data(workload, args.rows))
        result = fit(*call)
        table, seconds = (
            result.coef_table(),
            statistics.median(cpu_seconds(*call) for _ in range(3)),
        )
        cells = [workload, f"{seconds:.3g}"]
        for peer in time_peers(script, workload, args.rows, args.only) if args.only else ():
            assert np.all(np.abs(table.estimate - peer["estimates"]) < 0.01 * table.stderr)
            np.testing.assert_allclose(table.stderr, peer["stderr"], rtol=1e-3)
            cells.append(f"{peer['cpu_s']:.3g} ({peer['cpu_s'] / seconds:.1f}×)")
        cells.append(
            f"{peak_bytes(functools.partial(fit, *call))[0] / (8 * args.rows * len(table)):.2f}"
        )
        small = pd.DataFrame(peers.make_data(workload, 1000)).assign(g=list("abcd") * 250)
        cells.append(f"{max(cpu_seconds(workload, each, small) for each in NEW_FORMULAS):.3f}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
