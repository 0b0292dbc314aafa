"""`python -m probad`."""

import os
import runpy
import subprocess
import sys

import numba
import pytest

from probad.backends.cuda import driver
from probad.checkup import environment, self_test


def report(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["probad"])
    with pytest.raises(SystemExit) as ending:
        runpy.run_module("probad", run_name="__main__")
    lines = [line.partition(" ") for line in capsys.readouterr().out.splitlines()]
    return ending.value.code, {label: text.strip() for label, _, text in lines}


def test_it_describes_the_machine_and_passes_without_touching_the_cache(
    capsys, monkeypatch, tmp_path
):
    (tmp_path / "entry.probad").write_bytes(bytes(2**19))
    (tmp_path / "other.txt").write_bytes(bytes(2**20))
    monkeypatch.setenv("PROBAD_CACHE_DIR", str(tmp_path))
    status, lines = report(capsys, monkeypatch)
    assert (status, lines["Gradient"], lines["Hessian"], lines["Fit"]) == (0, "ok", "ok", "ok")
    assert f"numba {numba.__version__}" in lines["Compilers"]
    assert lines["Cache"] == f"{tmp_path}, 1 entries, 0.5 MB"
    assert lines["GPU"] == driver.status()
    assert os.environ["PROBAD_CACHE_DIR"] == str(tmp_path) and len(os.listdir(tmp_path)) == 2


def test_a_wrong_number_or_an_exception_fails_it(capsys, monkeypatch):
    def broken(*args, **options):
        raise RuntimeError("no toolchain")

    grad = self_test.grad
    monkeypatch.setattr(self_test, "grad", lambda f: lambda x: grad(f)(x) * (1 + 1e-10))
    monkeypatch.setattr(self_test, "fit", broken)
    status, lines = report(capsys, monkeypatch)
    assert (status, lines["Hessian"]) == (1, "ok")
    assert lines["Gradient"].startswith("FAILED: ArithmeticError: it gave [0.148")
    assert lines["Fit"] == "FAILED: RuntimeError: no toolchain"


def test_a_cache_that_is_absent_or_unusable_is_reported(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    for name, expected in ("new/cache", "0 entries, 0.0 MB"), ("file", "compiles anew"):
        monkeypatch.setenv("PROBAD_CACHE_DIR", str(tmp_path / name))
        assert dict(environment.describe())["Cache"].endswith(expected)


def test_windows_is_pointed_to_wsl2():
    code = "import sys; sys.platform = 'win32'; import probad"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: probad does not run on Windows" in done.stderr and "WSL2" in done.stderr
