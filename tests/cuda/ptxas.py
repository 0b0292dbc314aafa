"""NVIDIA's assembler, from the toolkit or else from its wheel."""

import importlib.util
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest


def _program():
    if found := shutil.which("ptxas"):
        return found
    wheels = importlib.util.find_spec("nvidia")
    for folder in wheels.submodule_search_locations if wheels else ():
        for found in Path(folder).glob("*/bin/ptxas"):
            return found
    pytest.skip("ptxas is not installed")


def assemble(ptx):
    assert b".extern" not in ptx and b".approx" not in ptx and b".ftz" not in ptx
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_bytes(ptx)
        command = [_program(), "-arch=sm_90", "-O1", "--warning-as-error", "kernel.ptx"]
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
