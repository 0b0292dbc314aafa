"""Time a first fit in a new process, and compare with JAX's first call and with imports alone.

    taskset -c 0 python -m benchmarks.first_fit [WORKLOAD ...] [--n 1000] [--peers DIRECTORY]

"Empty cache" has nothing cached. For "New model", the cache is primed by fitting a gamma
distribution. Neither includes imports. "Rerun" is the whole process when the model is cached.
Each figure is the median of three runs.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import rows
from benchmarks.fit import time_peers
from benchmarks.timing import PEERS_DIRECTORY, in_new_process, machine

OURS = """
import time
import numpy as np
import probad as pb
from benchmarks import rows
declared, columns = rows.MODELS[{name!r}], list(np.load({data!r}).values())
point = columns.pop()
start = dict(zip(declared, [point[:-1], point[-1]] if len(columns) > 1 else point))
data = dict(zip("yX" if len(columns) > 1 else "x", columns))
began = time.perf_counter()
result = pb.fit(pb.likelihood(**declared)(rows.{name}), data, start=start)
print(result, time.perf_counter() - began)
"""
SUPPORT = "import probad as pb; pb.fit('gamma', [1.0, 2.5, 3.0, 7.0]); print(0)"
IMPORTS = "import numba, scipy.optimize, pandas; print(0)"


def measure(name, n, peers, support, scratch):
    import fit_peers

    columns, cache = fit_peers.make_data(name, n), tempfile.mkdtemp(dir=scratch)
    np.savez(data := f"{scratch}/data.npz", *columns, fit_peers.start(name, columns))
    ours = OURS.format(name=name, data=data)
    uncached, _ = in_new_process(ours, PROBAD_CACHE_DIR=tempfile.mkdtemp(dir=scratch))
    shutil.copytree(support, cache, dirs_exist_ok=True)
    first, _ = in_new_process(ours, PROBAD_CACHE_DIR=cache)
    _, rerun = in_new_process(ours, PROBAD_CACHE_DIR=cache)
    jax = min(peer["first_s"] for peer in time_peers(peers, name, n, ["jax-trust", "jax-lbfgs"]))
    return uncached, first, jax, rerun, in_new_process(IMPORTS)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(rows.MODELS))
    parser.add_argument("--n", type=int, default=1000)
    parser.add_argument("--peers", type=Path, default=PEERS_DIRECTORY)
    args = parser.parse_args()
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(args.peers))
    print(f"{args.n:,} rows. {machine('jax')}\n")
    print(
        "| Workload | Empty cache, s | New model, s | JAX, s | Ratio "
        "| Rerun, s | Imports, s | Ratio |"
    )
    print(f"|---|{'--:|' * 7}")
    with tempfile.TemporaryDirectory() as scratch:
        in_new_process(SUPPORT, PROBAD_CACHE_DIR=(support := f"{scratch}/support"))
        for name in args.workloads:
            runs = [measure(name, args.n, args.peers, support, scratch) for _ in range(3)]
            uncached, first, jax, rerun, imports = map(statistics.median, zip(*runs, strict=True))
            cells = uncached, first, jax, first / jax, rerun, imports, rerun / imports
            print(f"| {name} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
