"""Time a gradient, the function alone under Numba, and JAX's gradient, all called from Python.

    taskset -c 0 python -m benchmarks.gradients [--widths]

With --widths, time Jacobians and Hessians for each number of directions in a sweep instead.
"""

import argparse
import os
import tempfile

import jax
import numba
import numpy as np

import probad as pb
from benchmarks import models
from benchmarks.timing import machine, median_seconds
from probad.autodiff import linearisation

numba.extending.register_jitable(models.predation)


def microseconds(function, args):
    function(*args)
    return 1e6 * median_seconds(lambda: [function(*args) for _ in range(20)], budget=0.3) / 20


def gradients():
    print("| Model | Function, µs | Gradient, µs | Ratio | JAX, µs | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (function, twin, args) in models.CASES.items():
        ours, jitted = pb.grad(function), jax.jit(jax.grad(twin))
        on_device = jax.device_put(args)
        np.testing.assert_allclose(ours(*args), jitted(*on_device), rtol=1e-9)
        plain = microseconds(numba.njit(function, error_model="numpy"), args)
        gradient = microseconds(ours, args)
        peer = microseconds(lambda *args, f=jitted: f(*args).block_until_ready(), on_device)
        cells = f"{plain:.1f} | {gradient:.1f} | {gradient / plain:.1f} | {peer:.1f}"
        print(f"| {name} | {cells} | {peer / gradient:.1f}× |", flush=True)


def chain(v):
    """Map a vector to another through a recurrence, so that the Jacobian is dense."""
    result, state = np.empty(v.size), 0.0
    for _ in range(20):
        for i in range(v.size):
            state = np.log1p(np.exp(0.5 * state + v[i]))
            result[i] = state
    return result


def widths():
    vector = (np.linspace(-1, 1, 24),)
    work = {
        "jacfwd, 24 × 24": (pb.jacfwd, chain, vector),
        "jacrev, 24 × 24": (pb.jacrev, chain, vector),
    }
    for name, (function, _, args) in models.CASES.items():
        work[f"hessian, {name}"] = pb.hessian, function, args
    choices = 1, 2, 4, 8
    print(f"| µs at width | {' | '.join(map(str, choices))} |\n|---|{'--:|' * len(choices)}")
    for label, (transform, function, args) in work.items():
        times = []
        for width in choices:
            linearisation.WIDTHS.update(plain=width, nested=width)
            # Each width needs its own name, because the width is not part of the cache key.
            renamed = type(function)(function.__code__, function.__globals__)
            renamed.__qualname__ = f"width_{width}"
            times.append(f"{microseconds(transform(renamed), args):.1f}")
        print(f"| {label} | {' | '.join(times)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--widths", action="store_true")
    print(f"{machine('jax')}\n")
    with tempfile.TemporaryDirectory() as os.environ["PROBAD_CACHE_DIR"]:
        (widths if parser.parse_args().widths else gradients)()


if __name__ == "__main__":
    main()
