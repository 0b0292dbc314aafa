"""The cores and the memory that this process may use, within the limits of its control groups."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


def usable_cores() -> int:
    """Count the cores in this process's affinity mask, or in its CPU quota if that is smaller."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return math.ceil(min(cores, _cpu_quota(_PROCESS)))


def memory_size() -> int:
    """Return the memory of the machine in bytes, or that of the container or job if it has less."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return int(min(memory, _memory_limit(_PROCESS)))


@functools.cache
def _cpu_quota(process: Path) -> float:
    quotas = []
    for group in _control_groups(process, "cpu"):
        numbers = _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(numbers) == 2:  # the quota and its period
            quotas.append(numbers[0] / numbers[1])
    return min(quotas, default=math.inf)


@functools.cache
def _memory_limit(process: Path) -> float:
    names = "memory.max", "memory.limit_in_bytes"
    groups = _control_groups(process, "memory")
    return min((limit for group in groups for limit in _numbers(group, *names)), default=math.inf)


def _control_groups(process: Path, controller: str) -> Iterator[Path]:
    """Yield the folders of a process's groups and of their ancestors, in versions 1 and 2."""
    paths = {}  # by the type of file system
    for line in _text(process / "cgroup").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _text(process / "mountinfo").splitlines():
        mount, system = (part.split(" ") for part in line.partition(" - ")[::2])
        kind, options = system[0], system[-1].split(",")
        if kind in paths and (kind == "cgroup2" or controller in options):
            root, folder = map(_unescaped, mount[3:5])
            # A container may have only its own group mounted, and under another name.
            own = paths[kind].relative_to(root) if paths[kind].is_relative_to(root) else Path()
            yield from (Path(folder, group) for group in (own, *own.parents))


def _unescaped(field: str) -> str:
    return field.replace(r"\040", " ").replace(r"\134", "\\")


def _numbers(folder: Path, *names: str) -> list[int]:
    """Read the positive numbers in some files. No limit is written as "max" or -1."""
    words = (word for name in names for word in _text(folder / name).split())
    return [int(word) for word in words if word.isdecimal() and int(word)]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
