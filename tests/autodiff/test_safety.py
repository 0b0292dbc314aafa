import concurrent.futures
import json
import math
import sys
from pathlib import Path

import numpy as np
import pytest

import probad as pb
from tests.engine.oracle import finish, start_python

V = np.array([0.5, 1.5, 2.5])

TRANSFORMS = {
    "grad": lambda f, v, k: pb.grad(f)(v, k),
    "value_and_grad": lambda f, v, k: pb.value_and_grad(f)(v, k),
    "jacfwd": lambda f, v, k: pb.jacfwd(f)(v, k),
    "jacrev": lambda f, v, k: pb.jacrev(f)(v, k),
    "hessian": lambda f, v, k: pb.hessian(f)(v, k),
    "jvp": lambda f, v, k: pb.jvp(f, (v, k), (v, None)),
    "hvp": lambda f, v, k: pb.hvp(f, (v, k), (v, None)),
    "vjp": lambda f, v, k: pb.vjp(f, v, k)[1](1.0),
}


def strict(v, k):
    if k == 10:
        raise ArithmeticError("ten")
    if k == 11:
        raise AssertionError
    return v[int(k)] * v[0]


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_exceptions_reach_the_caller_from_any_thread(transform):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for k, kind in [
            (3, IndexError),
            (-4, IndexError),
            (10, ArithmeticError),
            (11, AssertionError),
        ]:
            assert type(pool.submit(transform, strict, V, k).exception()) is kind
    np.testing.assert_equal(transform(strict, V, -1), transform(strict, V, 2))


def staircase(v, k):
    return (np.floor(v[0] * 2.0**80) / 2.0**80 + v[1]) ** 2 * k


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_self_check_covers_every_transform(transform):
    with pytest.raises(pb.CompileError, match="wrong at these inputs"):
        transform(staircase, V, 2)


def test_inputs_are_never_modified():
    def scribbling(v, data):
        v[0] = 1.0
        data *= v
        return data.sum()

    v, data = V.copy(), V.copy()
    assert pb.grad(scribbling)(v, data).tolist() == [0, 1.5, 2.5]
    assert v.tolist() == data.tolist() == V.tolist()


def allocating(a, n):
    work = np.empty(n)
    for i in range(n):
        work[i] = math.sin(a * i / n)
    return work[n - 1] * work[n // 2]


def allocating_slope(a, n):
    first, second = (n - 1) / n, n // 2 / n
    x, y = a * first, a * second
    return first * math.cos(x) * math.sin(y) + second * math.sin(x) * math.cos(y)


def test_arena_grows_or_raises_memory_error():
    slope = pb.grad(allocating)
    assert slope(0.7, 3_000_000) == pytest.approx(allocating_slope(0.7, 3_000_000))
    with pytest.raises(MemoryError):
        slope(0.7, 10**14)
    assert slope(0.7, 10) == pytest.approx(allocating_slope(0.7, 10))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_over_many_calls_and_threads():
    def resident_megabytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20

    slope = pb.grad(allocating)
    slope(0.7, 50)
    before = resident_megabytes()
    for _ in range(100_000):
        slope(0.7, 50)
    for _ in range(100):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(slope, 0.7, 50_000).result()
    assert resident_megabytes() - before < 20


def test_many_threads_at_once_from_the_first_call():
    def fresh(a, n):
        return allocating(a, n)

    sizes = list(range(10, 40_000, 197))
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        slopes = list(pool.map(lambda n: pb.grad(fresh)(0.7, n), sizes))
    assert slopes == pytest.approx([allocating_slope(0.7, n) for n in sizes])


PROCESSES = """
import multiprocessing, sys, warnings
import numpy as np
import probad as pb

def cube(x): return x**3
def row(x, mu): return -(x - mu) ** 2
def work(power):
    mean = pb.fit(row, np.arange(100_001.0), start={"mu": 1.0}, threads=2).params["mu"]
    return [round(mean), pb.grad(cube)(2.0), pb.grad(lambda x: x**power)(2.0)]

if __name__ == "__main__":
    warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, on forking with threads
    results = [work(2)]
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            results += pool.map(work, [len(results) + 2, len(results) + 3])
    print([*results, work(7)])
"""


def test_fork_and_spawn(tmp_path):
    script = tmp_path / "processes.py"
    script.write_text(PROCESSES)
    expected = [[50_000, 12, power * 2 ** (power - 1)] for power in range(2, 8)]
    assert json.loads(finish(start_python(script))) == expected
