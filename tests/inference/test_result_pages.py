import json
import re
import zipfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

DOCS = Path(__file__).resolve().parents[2] / "docs"


def run(name):
    page, names = (DOCS / name).read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    return page, names


def test_the_page_on_laplace_prints_what_it_shows(capsys):
    page, _ = run("laplace.md")
    assert re.findall(r"```text\n(.*?)```", page, re.DOTALL) == [capsys.readouterr().out]


def test_the_page_on_results_runs_and_describes_the_whole_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    page, names = run("results.md")
    plt.close("all")
    assert len(list(tmp_path.glob("*.png"))) == 3
    with np.load("hours.probad") as arrays:
        assert arrays["theta"].tolist() == list(names["result"].params.values())
    for path in Path(__file__).with_name("saved").iterdir():
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("probad.json"))
        for key in [*header, *header["parameters"][0], *header["arrays"]]:
            assert f"`{re.sub('/.*', '/NAME', key)}`" in page
