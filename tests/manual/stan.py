"""Store CmdStan's answers for the program and the table of distributions in docs/from-stan.md.

CMDSTAN=DIRECTORY python -m tests.manual.stan
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

from tests.manual import pages

PAGE = pages.DOCS / "from-stan.md"
STORED = Path(__file__).with_name("stan.json")
SYMBOLS = {"mu": 0.3, "sigma": 1.7, "alpha": 2.5, "beta": 0.8, "nu": 4.5, "kappa": 1.2}
SYMBOLS |= {"phi": 3.5, "a": 0.2, "b": 1.9, "n": 7}


def translations():
    """Yield each Stan distribution, its translation, and a value in its support."""
    for theirs, ours in pages.table(PAGE, "Distributions"):
        is_count = "binomial" in theirs or "poisson" in theirs
        yield theirs.strip("`"), ours.strip("`"), 3 if is_count else 0.6


def _log_densities():
    """Return a Stan block that evaluates the table, with numbers in place of its symbols."""
    lines = []
    for index, (theirs, _, value) in enumerate(translations()):
        name, _, arguments = theirs.rstrip(")").partition("(")
        numbers = ", ".join(str(SYMBOLS[each]) for each in arguments.split(", "))
        suffix = "lpmf" if isinstance(value, int) else "lpdf"
        lines.append(f"real row{index} = {name}_{suffix}({value} | {numbers});")
    return "\n".join(["generated quantities {", *lines, "}"])


def main(directory):
    names = pages.run(PAGE)
    (program,) = (f["body"] for f in pages.FENCE.finditer(pages.read(PAGE)) if f[1] == "stan")
    (directory / "page.stan").write_text(program + _log_densities())
    (directory / "data.json").write_text(json.dumps(names["data"]))
    (directory / "u.json").write_text(json.dumps({"params_r": names["u"]}))
    subprocess.run(["make", directory / "page"], cwd=os.environ["CMDSTAN"], check=True)

    def run(method):
        command = f"./page {method} data file=data.json output sig_figs=17"
        subprocess.run(command.split(), cwd=directory, check=True)
        return pd.read_csv(directory / "output.csv", comment="#").iloc[0]

    values = run("sample algorithm=fixed_param num_samples=1").filter(like="row")
    stored = {
        "gradient": run("log_prob unconstrained_params=u.json").iloc[1:].tolist(),
        "log_densities": dict(zip((row[0] for row in translations()), values, strict=True)),
    }
    STORED.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
