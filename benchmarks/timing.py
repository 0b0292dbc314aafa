"""Timing helpers for the benchmarks, and a description of the machine."""

import importlib.metadata
import os
import platform
import statistics
import subprocess
import sys
import time
from pathlib import Path

PEERS_DIRECTORY = Path(__file__).parents[2] / "shared/peers"


def median_seconds(call, budget=0.5, least=3):
    """Return the median wall time of a call that has already been warmed up."""
    times = []
    while len(times) < least or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_new_process(script, **environment):
    """Run a script, and return the time that it prints and the time of the whole process."""
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment)
    return float(output.split()[-1]), time.perf_counter() - start


def machine(*packages):
    from probad.engine.toolchain.targets.machine import host  # cuda_check runs without LLVM

    versions = [f"{name} {importlib.metadata.version(name)}" for name in ("numba", *packages)]
    return ", ".join([host().name, f"Python {platform.python_version()}", *versions])
