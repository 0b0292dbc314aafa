import re
from pathlib import Path

from probad import distributions as d

PAGE = Path(__file__).resolve().parents[2] / "docs" / "distributions.md"


def test_the_tables_list_every_family():
    listed = set(re.findall(r"^\| `(\w+)` \|", PAGE.read_text(encoding="utf-8"), re.M))
    assert listed >= set(d.__all__) - {"mixture", "truncated"}
