"""Install probad as a user would, outside the checkout, and run it with no compiler on the PATH.

    uv run --no-project tools/check_install.py /path/to/python3.11 /path/to/python3.13

Each Python gets one environment from a built wheel, and one from the checkout's git URL, which
holds only what is committed. pip and uv take turns, so two Pythons try each with each source.
It needs uv, git and a package index, and takes about a minute for each environment.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = os.environ.get("UV", "uv")  # `uv run` gives the program itself, and not a shell script for it
CODE = {".py", ".ll", ".typed"}

USE = """
import math, shutil, sys
import numpy as np
import probad as pb

assert pb.__file__.startswith(sys.prefix), pb.__file__
assert not any(map(shutil.which, ["cc", "gcc", "clang", "c++", "ld", "as"]))

@pb.likelihood(rate=pb.positive())
def waiting(time, rate):
    return math.log(rate) - rate * time

time = np.linspace(0.1, 3.0, 30)
count, total = time.size, time.sum()
fit = pb.fit(waiting, time)
assert math.isclose(fit.params["rate"], count / total, rel_tol=1e-6), fit
assert math.isclose(fit.stderr["rate"], math.sqrt(count) / total, rel_tol=1e-6), fit

# With a flat prior the rate is gamma(count + 1), and its logarithm peaks at the mean of that.
mean, deviation = (count + 1) / total, math.sqrt(count + 1) / total
assert math.isclose(pb.laplace(waiting, time).mode["rate"], mean, rel_tol=1e-6)
draws = pb.sample(waiting, time, seed=1)["rate"]
assert abs(draws.mean() - mean) < 0.15 * deviation, draws.mean()
assert math.isclose(draws.std(), deviation, rel_tol=0.1), draws.std()
print(f"  fit, laplace and sample are right on Python {sys.version.split()[0]}")
"""


def run(*command, **options):
    if subprocess.run([*map(str, command)], **options).returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))}")


def build(folder):
    """The wheel is made from the sdist, so that both are tried."""
    run(UV, "build", "--quiet", "--out-dir", folder, ROOT)
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    with zipfile.ZipFile(wheel) as archive:
        check_contents(wheel, [name for name in archive.namelist() if ".dist-info/" not in name])
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    check_contents(
        sdist, names - {"PKG-INFO", "pyproject.toml", "README.md", "LICENSE", ".gitignore"}
    )
    return wheel


def check_contents(archive, names):
    if "probad/py.typed" not in names:
        sys.exit(f"{archive.name} lacks py.typed")
    if extra := [n for n in names if not n.startswith("probad/") or Path(n).suffix not in CODE]:
        sys.exit(f"{archive.name} holds more than the package's code: {sorted(extra)}")
    print(f"{archive.name}: {len(names)} files, {archive.stat().st_size // 1024} kB, only code")


def check(python, source, installer, folder):
    print(f"With {installer} and {python}, from {source}")
    scripts, tools = folder / "environment" / "bin", folder / "tools"
    run(python, "-m", "venv", scripts.parent, *["--without-pip"] * (installer == "uv"))
    tools.mkdir()
    for tool in "git", "basename", "sed", "uname":  # `git submodule` is a shell script
        (tools / tool).symlink_to(shutil.which(tool))
    kept = {
        k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "PROBAD", "VIRTUAL"))
    }
    ours = {"PATH": f"{scripts}{os.pathsep}{tools}", "PROBAD_CACHE_DIR": str(folder / "cache")}
    options = {"cwd": folder, "env": kept | ours}
    if installer == "uv":
        uv = shutil.which(UV), "pip", "install", "--quiet"
        run(*uv, "--python", scripts / "python", source, **options)
    else:
        pip = scripts / "python", "-m", "pip", "--disable-pip-version-check", "install", "--quiet"
        # The index lists every wheel of Enzyme as needing Python 3.11.
        run(*pip, "--no-deps", "--ignore-requires-python", enzyme_requirement(), **options)
        run(*pip, "--no-compile", source, **options)
    (folder / "use.py").write_text(USE)
    run(scripts / "python", "-W", "error", "use.py", **options)
    run(scripts / "python", "-m", "probad", stdout=subprocess.DEVNULL, **options)


def enzyme_requirement():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    return next(each for each in project["dependencies"] if each.startswith("enzyme-ad"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pythons", nargs="*", default=[sys.executable], metavar="python")
    pythons = parser.parse_args().pythons
    if missing := [name for name in (UV, "git", *pythons) if not shutil.which(name)]:
        parser.error(f"cannot find {', '.join(missing)}")
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as built:
        sources = build(Path(built)), f"git+{ROOT.as_uri()}"
        for turn, python in enumerate(pythons):
            installers = ("uv", "pip") if turn % 2 else ("pip", "uv")
            for source, installer in zip(sources, installers, strict=True):
                with tempfile.TemporaryDirectory() as folder:
                    check(python, source, installer, Path(folder))


if __name__ == "__main__":
    main()
