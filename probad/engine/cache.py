"""The disk cache of compiled code. If it cannot be read or written, the code is compiled again."""

import contextlib
import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import llvmlite
import numba
import numpy as np

from probad.engine.source import PACKAGE
from probad.engine.toolchain.enzyme import extension_path

_DEFAULT_MEGABYTES = 256
_DIGEST_SIZE = hashlib.sha256().digest_size
_SUFFIX = ".probad"


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """Return the bytes stored under a key by these library versions, or make and store them."""
    name = hashlib.sha256(f"{_versions()} {key}".encode()).hexdigest()
    path = directory() / (name + _SUFFIX)
    content = _read(path)
    if content is None:
        content = make()
        with contextlib.suppress(OSError):
            _write(path, content)
            _evict(path.parent)
    return content


def directory() -> Path:
    if chosen := os.environ.get("PROBAD_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "probad")


@functools.cache
def _versions() -> str:
    sources = hashlib.sha256()
    for path in sorted([*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.ll")]):
        sources.update(path.read_bytes())
    enzyme = extension_path().stat().st_size
    libraries = [module.__version__ for module in (numba, llvmlite, np)]
    return f"{sources.hexdigest()} {sys.version} {libraries} {enzyme}"


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[_DIGEST_SIZE:]
    if stored[:_DIGEST_SIZE] != _checksum(path, content):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the least recently used entries are evicted first
    return content


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # With the same suffix, a temporary file left by a killed process is evicted like any entry.
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix="partial-", suffix=_SUFFIX)
    with os.fdopen(descriptor, "wb") as file:
        file.write(_checksum(path, content) + content)
    os.replace(temporary, path)


def entries(folder: Path) -> list[tuple[int, int, str]]:
    """List the time of last use, the size and the path of each cache entry."""
    found = []
    for entry in os.scandir(folder):
        if entry.name.endswith(_SUFFIX):
            with contextlib.suppress(OSError):  # another process may be evicting
                status = entry.stat()
                found.append((status.st_mtime_ns, status.st_size, entry.path))
    return found


def _evict(folder: Path) -> None:
    room = float(os.environ.get("PROBAD_CACHE_MB") or _DEFAULT_MEGABYTES) * 2**20
    for _, size, path in sorted(entries(folder), reverse=True):
        room -= size
        if room < 0:
            Path(path).unlink(missing_ok=True)
