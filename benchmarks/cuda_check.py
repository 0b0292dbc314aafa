"""Check exported kernels on this machine's GPU, and compare their times with JAX if installed.

    python -m benchmarks.cuda_check FOLDER [--n 10000000]

It needs the checkout, NumPy and cuda-bindings, but neither Enzyme nor Numba.
"""

import argparse
import importlib.util
import sys
from pathlib import Path

import numpy as np

from benchmarks.timing import median_seconds

if "probad" not in sys.modules:  # its __init__ would import the compiler
    sys.modules["probad"] = importlib.util.module_from_spec(importlib.util.find_spec("probad"))

from probad.backends.cuda.driver import OWN_STREAM, Memory, current_gpu, status
from probad.backends.cuda.launcher import Launcher, summing_threads

TOLERANCE = 1e-12  # relative to the largest sum


def columns_of(case, copies):
    return [np.concatenate([case[name]] * copies) for name in sorted(case) if "column" in name]


class Rows:
    """An exported kernel, with several copies of its data on the GPU."""

    def __init__(self, case, order, copies):
        gpu, columns = current_gpu(), columns_of(case, copies)
        self._launcher, self._expected = Launcher(gpu), copies * case[f"{order}_sums"]
        self._ptx, self._x = case[f"{order}_ptx"].tobytes(), case[f"{order}_x"]
        self._memories = [Memory(gpu, column.nbytes) for column in columns]
        self._words = [0, len(columns[0]), case["theta"].size, int(case[f"{order}_directions"])]
        for column, memory in zip(columns, self._memories, strict=True):
            gpu.upload(memory.address, column, OWN_STREAM)
            self._words += [memory.address, *column.shape, *column.strides]
        self._words += case["shapes"].tolist()

    def run(self):
        size = self._expected.size
        threads = summing_threads(self._words[1], size)
        return self._launcher.run(
            self._ptx, threads, self._x, self._words, parts=threads, size=size
        )

    def error(self):
        first, second = self.run(), self.run()
        assert not first.exception and np.array_equal(first.sums, second.sums)
        return np.abs(first.sums - self._expected).max() / np.abs(self._expected).max()


def time_jax(name, case, order, copies):
    """Time the same sum in JAX, with the data on the GPU and the result copied to the host."""
    import jax

    from benchmarks import rows_in_jax

    total, data = getattr(rows_in_jax, name), jax.device_put(columns_of(case, copies))
    first = jax.value_and_grad(total)
    function = jax.jit(
        first if order == "gradient" else lambda *a: (*first(*a), jax.hessian(total)(*a))
    )

    def run():
        return jax.device_get(function(case["theta"], *data))

    expected = copies * case["gradient_sums"]
    np.testing.assert_allclose(np.hstack(run()[:2]), expected, rtol=1e-7)
    return median_seconds(run)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--n", type=int, default=10_000_000)
    args = parser.parse_args()
    paths, has_jax = sorted(args.folder.glob("*.npz")), importlib.util.find_spec("jax")
    if not paths:
        parser.error(f"{args.folder} holds no kernels; write them with benchmarks.cuda_export")
    print(f"{args.n:,} rows. GPU: {status()}\n")
    print("| Workload | Sum | Error | probad, ms | JAX, ms | Speed-up |\n|---|---|--:|--:|--:|--:|")
    errors = []
    for path in paths:
        case = dict(np.load(path))
        copies = max(1, args.n // len(case["column0"]))
        for order in ("gradient", "hessian"):
            rows = Rows(case, order, copies)
            errors.append(rows.error())
            ours = median_seconds(rows.run)
            theirs = time_jax(path.stem, case, order, copies) if has_jax else np.nan
            cells = (
                f"{errors[-1]:.0e} | {ours * 1e3:.3g} | {theirs * 1e3:.3g} | {theirs / ours:.1f}×"
            )
            print(f"| {path.stem} | {order} | {cells} |", flush=True)
    return not np.max(errors) < TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
