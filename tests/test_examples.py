"""The examples, and the code in the manual's page on fitting, run as written."""

import re
import runpy
from pathlib import Path

import pytest
from scipy import stats

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="module")
def quickstart():
    return runpy.run_path(str(ROOT / "examples" / "quickstart.py"))


def estimates(output, name):
    return [float(number) for number in re.findall(rf"^{name} +(\S+)", output, re.MULTILINE)]


def test_quickstart_agrees_with_scipy(quickstart, capsys):
    quickstart["main"]([])
    output, x = capsys.readouterr().out, quickstart["BEARINGS"]
    c, _, weibull_scale = stats.weibull_min.fit(x, floc=0)
    _, gumbel_scale = stats.gumbel_r.fit(x)
    assert estimates(output, "c") == pytest.approx([c], abs=0.001)
    assert estimates(output, "scale") == pytest.approx([weibull_scale, gumbel_scale], abs=0.01)


def test_quickstart_fits_a_csv_column(quickstart, capsys, tmp_path):
    (tmp_path / "a.csv").write_text("id,change\n1,-3\n2,0.5\n\n3,2\n4,4.5\n5,\n6,N/A\n")
    quickstart["main"]([str(tmp_path / "a.csv"), "change"])
    output, notes = capsys.readouterr()
    assert estimates(output, "loc")[0] == 1.0
    assert "skipped: 1" in notes and output.count("2 incomplete rows omitted") == 2


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbfsize,id\r\n1.5,1\r\n20,2\r\n",
        b"Gr\xf6\xdfen\n\nid; Size \n1;1.5\n;\n2; 2e1\n",
        'id\tsize\n1\t"1.5"\n2\t20\t\n'.encode("utf-16"),
        b"id;size\n1;1,5\n2;20\n",
    ],
)
def test_quickstart_reads_files_as_spreadsheets_save_them(quickstart, tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content)
    assert quickstart["read_column"](tmp_path / "a.csv", "size").tolist() == [1.5, 20]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("size\n1,5\n", "line 2 has 2 fields"),
        ("id;size\n1;1,5\n2;2.5\n", "line 2: '1,5' is not a number"),
        ("id\tsize\n1\t1,500\n2\t900\n", "1,500 may mark thousands"),
        ("id;size\n1;1.500\n2;900\n", "1.500 may mark thousands"),
        ("id,size\n1,2\n2,<0.1\n", "line 3: '<0.1' is not a number"),
        ("id,size\n1,2\n2,3\nTotal,5\n", "line 4 looks like a total"),
        ("size,size\n1,2\n", "more than one column"),
        ("id,length\n1,2\n", "no column is named 'size'.*id,length"),
        ("size\n", "no rows"),
    ],
)
def test_quickstart_stops_rather_than_guess(quickstart, tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(SystemExit, match=message):
        quickstart["main"]([str(tmp_path / "a.csv"), "size"])


def test_the_manual_on_fitting_runs_and_prints_what_it_shows(capsys):
    page = (ROOT / "docs" / "fitting.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    (shown,) = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert shown in capsys.readouterr().out
