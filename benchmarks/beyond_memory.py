"""Time a Dask fit of Parquet files larger than the cluster's memory, and the same fit in memory.

    python -m benchmarks.beyond_memory [--times 4] [--workers 2] [--limit 640] [--directory DIR]

The files are written to a temporary directory first. The fit in memory uses as many threads as
the cluster has workers, and needs room for all the data.
"""

import argparse
import math
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import probad as pb
from benchmarks.timing import machine

COLUMNS = ("hours", "failed", "load", "heat")
MB = 10**6


@pb.likelihood(shape=pb.positive(), b0=pb.real(), b1=pb.real(), b2=pb.real())
def lifetime(hours, failed, load, heat, shape, b0, b1, b2):
    """Return the log-likelihood of one row of a censored Weibull regression."""
    log_hazard = shape * (math.log(hours) - b0 - b1 * load - b2 * heat)
    if failed:
        return math.log(shape / hours) + log_hazard - math.exp(log_hazard)
    return -math.exp(log_hazard)


def write_part(path, seed, n):
    random = np.random.default_rng(seed)
    load, heat = random.normal(size=(2, n))
    life = np.exp(0.3 + 0.5 * load - 0.2 * heat) * random.weibull(1.5, n)
    table = pd.DataFrame({"hours": life.clip(max=2), "failed": 1.0 * (life < 2)})
    table.assign(load=load, heat=heat).to_parquet(path, compression=None, use_dictionary=False)


def read_all(paths, n):
    """Read all files into preallocated arrays, so that the data is never held twice."""
    columns = {name: np.empty((len(paths), n)) for name in COLUMNS}
    for number, path in enumerate(paths):
        for name, values in pd.read_parquet(path).items():
            columns[name][number] = values
    return {name: values.ravel() for name, values in columns.items()}


def timed(call):
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def on_cluster(client, paths):
    """Return the fit, its time, its number of passes, and the time of a pass that only reads."""
    workers, passes = client.run(os.getpid), []

    def counting(graph, keys, **options):
        passes.append(keys)
        return client.get(graph, keys, **options)

    pb.fit(lifetime, dd.read_parquet(paths[: 2 * len(workers)]))  # warm up: compile and import
    table = dd.read_parquet(paths)
    with dask.config.set(scheduler=counting):
        result, seconds = timed(lambda: pb.fit(lifetime, table))
    _, reading = timed(table.map_partitions(lambda part: len(part), meta=(None, int)).compute)
    assert client.run(os.getpid) == workers, "a worker ran out of memory and was restarted"
    return result, seconds, len(passes), reading


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--times", type=float, default=4, help="data size / total memory")
    parser.add_argument("--workers", type=int, default=2, help="each has one thread")
    parser.add_argument("--limit", type=int, default=640, help="each worker's memory, in MB")
    parser.add_argument("--rows", type=int, default=500_000, help="in each file")
    parser.add_argument("--directory", type=Path, help="where to make the temporary one")
    args = parser.parse_args()
    part_bytes, limit = 8 * len(COLUMNS) * args.rows, args.workers * args.limit * MB
    count = math.ceil(args.times * limit / part_bytes)

    with tempfile.TemporaryDirectory(dir=args.directory) as directory:
        paths = [str(Path(directory, f"{number:06}.parquet")) for number in range(count)]
        for seed, path in enumerate(paths):
            write_part(path, seed, args.rows)
        with (
            LocalCluster(
                n_workers=args.workers,
                threads_per_worker=1,
                memory_limit=args.limit * MB,
                host="127.0.0.1",
                dashboard_address=None,
            ) as cluster,
            Client(cluster) as client,
        ):
            found, seconds, passes, reading = on_cluster(client, paths)
            peak = max(client.run(peak_bytes).values())
        client_peak = peak_bytes()
        columns, loading = timed(lambda: read_all(paths, args.rows))
    expected, in_memory = timed(lambda: pb.fit(lifetime, columns, threads=args.workers))

    # The times are comparable only if the results agree.
    assert found.converged and found.nobs == expected.nobs
    for name, value in expected.params.items():
        np.testing.assert_allclose(found.params[name], value, rtol=1e-9)
        np.testing.assert_allclose(found.stderr[name], expected.stderr[name], rtol=1e-6)
    size = count * part_bytes
    lines = {
        "Rows": f"{found.nobs:,} in {count} files",
        "Data": f"{size / MB:,.0f} MB, {size / limit:.1f}× the workers' limits together",
        "Peak memory": f"a worker {peak / MB:.0f} MB, the client {client_peak / MB:.0f} MB",
        "Fit on Dask": f"{seconds:.1f} s in {passes} passes",
        "A pass that only reads": f"{reading:.2f} s",
        "Fit in memory": f"{in_memory:.2f} s, after {loading:.2f} s of reading",
        "Dask over in memory": f"{seconds / in_memory:.1f}×, "
        f"or {seconds / (in_memory + loading):.1f}× with the reading",
    }
    print(f"{args.workers} workers of {args.limit} MB. {machine('dask', 'pyarrow')}\n")
    print("| | |\n|---|---|", *(f"| {name} | {text} |" for name, text in lines.items()), sep="\n")


if __name__ == "__main__":
    main()
