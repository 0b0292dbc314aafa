import gc
import os
import resource
import sys
import types

import numba
import numpy as np
import pytest

from probad.autodiff import transforms
from probad.autodiff.operators import JacobianOperator
from probad.backends.arguments import Column, Constant, Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.engine import cache, kernel, worker
from probad.engine.fingerprint import Fingerprint
from probad.engine.frontend import target
from probad.engine.frontend.fast.contexts import compiling
from probad.engine.frontend.overloads import TARGET
from probad.errors import ProbadError, ProbadWarning
from tests.engine.oracle import finish, start_python

FACTOR = 2.0
TABLE = np.array([1.0, 2.0])
settings = types.ModuleType("settings")
settings.rate = 1.0
THIS = sys.modules[__name__]


def helper(a):
    return FACTOR * a


def row(a):
    return helper(a) + TABLE[1] * a + settings.rate * a


def slope(function):
    return CpuRowSum(function, [Variable()]).gradient([1.0])[1][0]


def test_changes_in_one_process_are_never_stale(monkeypatch):
    assert slope(row) == 5
    monkeypatch.setattr(THIS, "FACTOR", 12.0)
    assert slope(row) == 15
    monkeypatch.setattr(THIS, "TABLE", TABLE.copy())
    assert slope(row) == 15
    TABLE[1] = 102
    assert slope(row) == 115
    monkeypatch.setattr(settings, "rate", 1001.0)
    assert slope(row) == 1115
    monkeypatch.setattr(THIS, "helper", numba.njit(lambda a: -a))
    assert slope(row) == 1102


def test_closures_and_defaults():
    def make(factor):
        def inner(a, shift=factor):
            return shift * a

        return lambda a: inner(a) + factor * a

    assert [slope(make(factor)) for factor in (1.0, 2.0, 1.0)] == [2, 4, 2]


@pytest.mark.parametrize(
    ("first", "second"),
    [(1, 1.0), (0.0, -0.0), (1, True), (np.float32(1), np.float64(1)), ((1, (2,)), ((1,), 2))],
)
def test_equal_constants_of_other_types_have_other_keys(first, second):
    def make(constant):
        return lambda a: constant

    assert Fingerprint(make(first)).digest != Fingerprint(make(second)).digest
    assert Fingerprint(make(first)).digest == Fingerprint(make(first)).digest


def test_what_is_known_only_by_address_stays_off_the_disk():
    def stub(a):
        pass

    numba.extending.overload(stub)(lambda a: lambda a: 3 * a)
    assert not Fingerprint(lambda a: stub(a)).outlives_process
    assert Fingerprint(row).outlives_process
    assert slope(lambda a: stub(a)) == 3


def test_new_data_lengths_and_constants_do_not_recompile(monkeypatch):
    def linear(x, shift, beta):
        return (x @ beta + shift) ** 2

    def gradient(rows, columns, shift):
        arguments = [Column(np.ones((rows, columns))), Constant(shift), Variable((columns,))]
        return CpuRowSum(linear, arguments).gradient(np.ones(columns))[1].tolist()

    assert gradient(3, 2, 1.0) == [18, 18]
    monkeypatch.setattr(kernel, "compile_kernel", None)
    assert gradient(200, 3, 2.0) == [2000] * 3


SCRIPT = """
import sys
from probad.backends.arguments import Variable
from probad.backends.cpu.rows import CpuRowSum
from probad.engine.worker import worker
import library

def row(a):
    return library.scaled(a)

slope = CpuRowSum(row, [Variable()]).gradient([1.0])[1][0]
print(slope, "compiled" if worker._child else "cached", "jax" in sys.modules)
"""


def test_between_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBAD_CACHE_DIR", str(tmp_path / "cache"))
    script, library = tmp_path / "script.py", tmp_path / "library.py"
    script.write_text(SCRIPT)
    library.write_text("K = 2.0\ndef scaled(a): return K * a")
    racing = [start_python(script) for _ in range(2)]
    assert {finish(process).split()[0] for process in racing} == {"2.0"}
    script.write_text("# Only moved.\n" + SCRIPT)
    assert finish(start_python(script)) == "2.0 cached False"
    library.write_text("K = 3.0\ndef scaled(a): return K * a")
    assert finish(start_python(script)) == "3.0 compiled False"


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?"])
def test_damaged_entry_is_made_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("PROBAD_CACHE_DIR", str(tmp_path))
    assert cache.cached("key", lambda: b"first") == b"first"
    assert cache.cached("key", lambda: b"second") == b"first"
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached("key", lambda: b"third") == b"third"
    assert cache.cached("key", lambda: b"fourth") == b"third"


def test_cache_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PROBAD_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert slope(lambda a: 7 * a) == 7


def test_size_is_bounded_and_other_files_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBAD_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("PROBAD_CACHE_MB", "1")
    (tmp_path / "notes.txt").write_text("mine")
    for key in range(30):
        cache.cached(str(key), lambda: bytes(100_000))
    assert 900_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 2**20
    assert (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch, mode):
    monkeypatch.setenv("PROBAD_CACHE_DIR", str(tmp_path))
    cache.cached("key", lambda: b"stored")
    tmp_path.chmod(mode)
    with pytest.warns(ProbadWarning, match="Other users can write"):
        assert cache.cached("key", lambda: b"new") == b"new"
    assert cache.cached("other", lambda: b"new") == b"new"
    assert len(list(tmp_path.iterdir())) == 1


def test_entry_that_others_can_write_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBAD_CACHE_DIR", str(tmp_path))
    cache.cached("key", lambda: b"first")
    (entry,) = tmp_path.iterdir()
    entry.chmod(0o666)
    assert cache.cached("key", lambda: b"second") == b"second"
    assert cache.cached("key", lambda: b"third") == b"second"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_entry_or_folder_of_another_user_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBAD_CACHE_DIR", str(tmp_path))
    cache.cached("key", lambda: b"first")
    os.chown(next(tmp_path.iterdir()), 12345, -1)
    assert cache.cached("key", lambda: b"second") == b"second"
    os.chown(tmp_path, 12345, -1)
    with pytest.warns(ProbadWarning, match="Other users can write"):
        assert cache.cached("key", lambda: b"third") == b"third"


def test_failed_write_leaves_no_draft(tmp_path, monkeypatch):
    monkeypatch.setenv("PROBAD_CACHE_DIR", str(tmp_path))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        content = cache.cached("key", lambda: bytes(100_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(content) == 100_000 and not list(tmp_path.iterdir())


def test_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PROBAD_CACHE_DIR", "~/kernels")
    assert cache.directory() == tmp_path / "kernels"
    monkeypatch.delenv("PROBAD_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", "~/all")
    assert cache.directory() == tmp_path / "all" / "probad"


@pytest.mark.parametrize(
    ("text", "megabytes"),
    [("", 256), ("0", 0), ("1e3", 1000), ("1G", 1024), ("1.5 GiB", 1536), ("512kb", 0.5)],
)
def test_size_limit_takes_a_unit(monkeypatch, text, megabytes):
    monkeypatch.setenv("PROBAD_CACHE_MB", text)
    assert cache.size_limit() == megabytes * 2**20


@pytest.mark.parametrize("text", ["big", "-1", "nan", "G", "1 2"])
def test_bad_size_limit_is_named(monkeypatch, text):
    monkeypatch.setenv("PROBAD_CACHE_MB", text)
    with pytest.raises(ProbadError, match="PROBAD_CACHE_MB must be"):
        slope(lambda a: 7.25 * a)


def test_compilers_process_is_replaced_before_it_grows_large(monkeypatch):
    monkeypatch.setattr(worker, "_MAX_REQUESTS", 2)
    first = worker.worker.start()
    assert slope(lambda a: 7.375 * a) == 7.375
    assert first.process.poll() is not None


def test_numba_does_not_keep_the_type_of_a_derivative(monkeypatch):
    def cube(x):
        return 1.375 * x**3

    def operators():
        gc.collect()
        found = [each for each in gc.get_objects() if type(each) is JacobianOperator]
        return [each for each in found if each._function is cube]

    monkeypatch.setattr(target, "_MOST_CACHED_SIGNATURES", 0)
    before = target._dispatchers._values.copy()
    assert transforms.grad(cube)(2.0) == 16.5
    monkeypatch.setattr(target._dispatchers, "_values", before)
    with compiling(TARGET):
        target.refreshed_context()
    operators()  # the first collection only releases weak references
    assert operators() == []
