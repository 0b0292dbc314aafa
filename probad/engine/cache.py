"""The disk cache of compiled code. If it cannot be read or written, the code is compiled again."""

import contextlib
import functools
import hashlib
import os
import re
import secrets
import stat
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import llvmlite
import numba
import numpy as np

from probad.engine.source import PACKAGE
from probad.engine.toolchain.enzyme import extension_path
from probad.errors import ProbadError, ProbadWarning

_DEFAULT_MEGABYTES = 256
_DIGEST_SIZE = hashlib.sha256().digest_size
_SUFFIX = ".probad"
_SIZE = re.compile(r"(.*?)(?:([KMGT])I?B?)?")


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """Return the bytes stored under a key by these library versions, or make and store them."""
    name = hashlib.sha256(f"{_versions()} {key}".encode()).hexdigest()
    path, room = directory() / (name + _SUFFIX), size_limit()
    if is_unsafe(path.parent):
        _warn_once(path.parent)
        return make()
    content = _read(path)
    if content is None:
        content = make()
        with contextlib.suppress(OSError):
            _write(path, content)
        with contextlib.suppress(OSError):
            _evict(path.parent, room)
    return content


def directory() -> Path:
    if chosen := os.environ.get("PROBAD_CACHE_DIR"):
        return Path(os.path.expanduser(chosen))
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache"), "probad")


def size_limit() -> float:
    """Return the most bytes to keep. The setting is in megabytes, unless it has a unit."""
    text = os.environ.get("PROBAD_CACHE_MB", "").strip() or str(_DEFAULT_MEGABYTES)
    with contextlib.suppress(ValueError):
        if (match := _SIZE.fullmatch(text.upper())) and (number := float(match[1])) >= 0:
            return number * 1024 ** " KMGT".index(match[2] or "M")
    raise ProbadError(
        f"PROBAD_CACHE_MB must be a number of megabytes, or a size such as 1G, not {text!r}."
    )


def is_unsafe(folder: Path) -> bool:
    """Return whether a folder exists and other users could put machine code in it."""
    try:
        return _others_can_write(folder.stat())
    except OSError:
        return False


def _others_can_write(status: os.stat_result) -> bool:
    is_foreign = status.st_uid not in (os.geteuid(), 0)
    return is_foreign or bool(status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


@functools.cache
def _warn_once(folder: Path) -> None:
    warnings.warn(
        f"Other users can write to {folder}, so probad will not keep or load machine code there, "
        "and every process compiles anew. Set PROBAD_CACHE_DIR to a folder of your own, or run "
        "`chmod go-w` on this one.",
        ProbadWarning,
        stacklevel=1,
    )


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
        with path.open("rb") as file:
            # The open file is checked, since the folder may have been open to others before.
            stored = b"" if _others_can_write(os.fstat(file.fileno())) else file.read()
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
    temporary = path.with_name(f"partial-{secrets.token_hex(8)}{_SUFFIX}")
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(_checksum(path, content) + content)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)  # after a full disk, or Ctrl-C


def entries(folder: Path) -> list[tuple[int, int, str]]:
    """List the time of last use, the size and the path of each cache entry."""
    found = []
    for entry in os.scandir(folder):
        if entry.name.endswith(_SUFFIX):
            with contextlib.suppress(OSError):  # another process may be evicting
                status = entry.stat()
                found.append((status.st_mtime_ns, status.st_size, entry.path))
    return found


def _evict(folder: Path, room: float) -> None:
    for _, size, path in sorted(entries(folder), reverse=True):
        room -= size
        if room < 0:
            Path(path).unlink(missing_ok=True)
