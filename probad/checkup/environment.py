"""A description of this machine and installation, for bug reports."""

import os
import platform
from collections.abc import Iterator
from importlib import metadata

from probad.backends.cuda import driver
from probad.backends.threads import thread_count
from probad.engine import cache
from probad.engine.toolchain.targets.machine import host

_COMPILERS = "numba", "llvmlite", "enzyme-ad"
_LIBRARIES = "numpy", "scipy", "pandas"
_OPTIONAL = "matplotlib", "xarray", "dask", "cuda-bindings", "jax", "torch", "tensorflow"
_VECTOR_FEATURES = "sse2", "avx2", "fma", "avx512f", "neon", "sve"


def describe() -> Iterator[tuple[str, str]]:
    """Yield the label and the text of each line of the report."""
    yield "probad", _version("probad") or "not installed, so run from its source"
    yield "Python", f"{platform.python_version()} on {platform.platform()}"
    for label, names in ("Compilers", _COMPILERS), ("Libraries", _LIBRARIES):
        yield label, ", ".join(f"{name} {_version(name) or 'missing'}" for name in names)
    found = [f"{name} {version}" for name in _OPTIONAL if (version := _version(name))]
    yield "Optional", ", ".join(found) or "none"
    yield "CPU", _processor()
    yield "Threads", str(thread_count(None))
    yield "Cache", _cache()
    yield "GPU", driver.status()
    if settings := [f"{k}={v}" for k, v in sorted(os.environ.items()) if k.startswith("PROBAD_")]:
        yield "Settings", " ".join(settings)


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _processor() -> str:
    features = host().features.split(",")
    vectors = [name for name in _VECTOR_FEATURES if f"+{name}" in features]
    return ", ".join([f"{platform.machine()} {host().name}", *vectors])


def _cache() -> str:
    folder = cache.directory().absolute()
    if cache.is_unsafe(folder):
        return f"{folder} can be written by other users, so it is not used"
    try:
        sizes = [size for _, size, _ in cache.entries(folder)]
    except FileNotFoundError:
        sizes = []
    except OSError as error:
        return f"{folder} cannot be read ({error.strerror}), so every process compiles anew"
    text = f"{folder}, {len(sizes)} entries, {sum(sizes) / 2**20:.1f} MB"
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    return text if os.access(nearest, os.W_OK) else f"{text}, cannot be written"
