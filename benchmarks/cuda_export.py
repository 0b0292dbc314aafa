"""Write the PTX of some workloads, with their data and the CPU's answers, for `cuda_check`.

python -m benchmarks.cuda_export FOLDER
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import rows
from probad.backends.arguments import Column, Variable
from probad.backends.codegen import loops
from probad.backends.codegen.row_function import packed_size
from probad.backends.cpu.rows import CpuRowSum
from probad.backends.cuda.rows import GpuRowSum

ROWS = 10_000


def export(name, folder):
    columns, point = rows.simulate(name, ROWS)
    arguments = [*map(Column, columns), *(Variable(np.shape(value)) for value in point)]
    theta = np.hstack(point)
    on_cpu, on_gpu = (kind(getattr(rows, name), arguments) for kind in (CpuRowSum, GpuRowSum))
    dim, case = theta.size, {f"column{k}": column for k, column in enumerate(columns)}
    hessian = (loops.UnrolledSum, 2), theta, packed_size(dim, 2), 0
    if any(map(np.ndim, point)):
        directions = np.eye(-(-dim // 4) * 4, dim)
        size = (len(directions) + 2) * (1 + dim)
        hessian = (loops.TangentSum, 4), np.vstack([theta, directions]), size, len(directions)
    orders = {"gradient": (on_cpu._gradient_loop, theta, 1 + dim, 0), "hessian": hessian}
    for order, (loop, x, size, directions) in orders.items():
        case[f"{order}_ptx"] = np.frombuffer(on_gpu._kernel(loop).ptx, np.uint8)
        case[f"{order}_x"], case[f"{order}_directions"] = x, directions
        case[f"{order}_sums"] = on_cpu._sum(loop, x, size, directions)
    shapes = [length for value in point for length in np.shape(value)]
    np.savez_compressed(folder / name, theta=theta, shapes=np.array(shapes, int), **case)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name in rows.MODELS:
        export(name, folder)


if __name__ == "__main__":
    main()
