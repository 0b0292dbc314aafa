"""Time fits to many rows on several threads, on a GPU, or from a memory map.

python -m benchmarks.scaling threads | cuda | map [--n ROWS ...]
"""

import argparse
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

import probad as pb
from benchmarks import rows
from benchmarks.timing import machine, median_seconds
from probad.backends.cuda.arrays import DeviceArray
from probad.backends.cuda.driver import current_gpu, status
from probad.backends.threads import thread_count


def fitter(name, columns, start, **options):
    declared = rows.MODELS[name]
    model = pb.likelihood(**declared)(getattr(rows, name))
    data = dict(zip("yX" if len(columns) > 1 else "x", columns, strict=True))
    start = dict(zip(declared, start, strict=True))
    return lambda: pb.fit(model, data, start=start, **options)


def seconds(fits):
    """Return the median time of each fit, after checking that their results agree."""
    first, *others = (fit().summary().iloc[:, :2] for fit in fits)
    for other in others:
        np.testing.assert_allclose(other, first, rtol=1e-6)
    return [median_seconds(fit) for fit in fits]


def threads(name, n):
    columns, start = rows.simulate(name, n)
    one, two = seconds([fitter(name, columns, start, threads=k) for k in (1, 2)])
    return {"1 thread, ms": f"{one * 1e3:.3g}", "Speed-up on 2": f"{one / two:.2f}×"}


def cuda(name, n):
    columns, start = rows.simulate(name, n)
    on_gpu = [DeviceArray._copy_of(current_gpu(), column) for column in columns]
    fits = {
        "1 thread": fitter(name, columns, start, threads=1),
        f"{thread_count(None)} threads": fitter(name, columns, start),
        "GPU, data on the host": fitter(name, columns, start, device="cuda"),
        "GPU, data on the GPU": fitter(name, on_gpu, start, device="cuda"),
    }
    times = seconds(list(fits.values()))
    return {f"{key}, ms": f"{time * 1e3:.4g}" for key, time in zip(fits, times, strict=True)}


def memory_map(name, n):
    """Compare a fit to n memory-mapped rows with a fit to a tenth of them."""
    (column,), start = rows.simulate(name, n // 10)
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "rows")).open("wb") as file:
            for _ in range(10):
                np.random.default_rng(file.tell()).permutation(column).tofile(file)
        mapped = np.memmap(path, float, "r")
        few, all_rows = (fitter(name, [mapped[:count]], start) for count in (n // 10, n))
        times = [seconds([fit])[0] for fit in (few, all_rows)]
        tracemalloc.start()
        all_rows()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return {
        "Seconds": f"{times[1]:.3g}",
        "Relative to a tenth of the rows": f"{times[1] / times[0]:.1f}×",
        "Allocated, MB": f"{peak / 1e6:.1f}",
    }


MEASURES = {
    "threads": (threads, [10**7], ["weibull", "student_t", "gev", "mixture"]),
    "cuda": (cuda, [10**4, 10**5, 10**6, 10**7], ["weibull", "mixture", "negbin_reg"]),
    "map": (memory_map, [10**8], ["weibull"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("--n", type=int, nargs="+")
    parser.add_argument("--workloads", nargs="+", choices=rows.MODELS)
    args = parser.parse_args()
    measure, sizes, names = MEASURES[args.measure]
    print(machine() + (f". GPU: {status()}" if measure is cuda else ""), end="\n\n")
    cases = [(name, n) for name in args.workloads or names for n in args.n or sizes]
    for index, (name, n) in enumerate(cases):
        cells = {"Workload": name, "Rows": f"{n:,}"} | measure(name, n)
        if not index:
            print(f"| {' | '.join(cells)} |\n|---|{'--:|' * (len(cells) - 1)}")
        print(f"| {' | '.join(cells.values())} |", flush=True)


if __name__ == "__main__":
    main()
