"""Timing helpers for the benchmarks, and a description of the machine."""

import ctypes
import importlib.metadata
import os
import platform
import re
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


def peak_bytes(function):
    """Return how far the resident set rises during a call, and its peak. This needs Linux."""

    def resident(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)  # gives freed memory back
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    function()
    return resident("VmHWM") - before, resident("VmHWM")
