"""The limits of control groups, read from imitations of /proc and /sys, and the thread count."""

import os

import pytest

from probad.backends import threads
from probad.engine.runtime import resources

MB = 1 << 20
V2 = "30 24 0:26 {root} {top}/all rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"
V1 = (
    "31 24 0:27 {root} {top}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "32 24 0:28 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "33 24 0:29 {root} {top}/memory rw - cgroup cgroup rw,memory\n"
)
V1_GROUPS = "5:cpuset:/other\n4:cpu,cpuacct:{0}\n3:memory:{0}\n".format
UNLIMITED = str((1 << 63) - 4096)


def quota(folder, microseconds):
    return {f"{folder}/cpu.cfs_quota_us": microseconds, f"{folder}/cpu.cfs_period_us": "100000"}


CASES = {
    "v2, the container's own group at the top": (
        (V2, "/", "0::/\n"),
        {"all/cpu.max": "150000 100000", "all/memory.max": str(64 * MB)},
        (2, 64 * MB),
    ),
    "v2, a job's limits on an ancestor": (
        (V2, "/", "0::/job/step/task\n"),
        {
            "all/job/cpu.max": "300000 100000",
            "all/job/memory.max": str(32 * MB),
            "all/job/step/memory.max": str(48 * MB),
            "all/job/step/task/cpu.max": "max 100000",
            "all/job/step/task/memory.max": "max",
            "all/another/cpu.max": "100000 100000",
        },
        (3, 32 * MB),
    ),
    "v1, nested": (
        (V1 + V2, "/", V1_GROUPS("/a/b") + "0::/\n"),
        quota("cpu/a", "20000")
        | quota("cpu/a/b", "-1")
        | {"memory/memory.limit_in_bytes": UNLIMITED, "memory/a/b/memory.limit_in_bytes": str(MB)},
        (1, MB),
    ),
    "v1, only the container's group mounted": (
        (V1, "/docker/f00", V1_GROUPS("/docker/f00/inner")),
        quota("cpu", "400000") | {"memory/inner/memory.limit_in_bytes": str(8 * MB)},
        (4, 8 * MB),
    ),
    "no limit": (
        (V1, "/", V1_GROUPS("/")),
        quota("cpu", "-1") | {"memory/memory.limit_in_bytes": UNLIMITED},
        (16, None),
    ),
    "no control groups": (("", "/", ""), {}, (16, None)),
}


@pytest.mark.parametrize("name", CASES)
def test_limits(tmp_path, monkeypatch, name):
    (mounts, root, groups), files, (cores, memory) = CASES[name]
    files = files | {"cgroup": groups, "mountinfo": mounts.format(root=root, top=tmp_path)}
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    monkeypatch.setattr(resources, "_PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    assert (resources.usable_cores(), resources.memory_size()) == (cores, memory or physical)


@pytest.mark.parametrize(
    ("openmp", "numba", "expected"),
    [
        ("", "", 8),
        ("3", "", 3),
        ("", "2", 2),
        ("5", "4", 4),
        ("6,2", "", 6),
        ("64", "", 8),
        ("0", "all", 8),
    ],
)
def test_variables_limit_only_the_default(monkeypatch, openmp, numba, expected):
    monkeypatch.setattr(threads, "usable_cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setenv("NUMBA_NUM_THREADS", numba)
    assert (threads.thread_count(None), threads.thread_count(7)) == (expected, 7)
