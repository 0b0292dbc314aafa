"""The manual's tables are complete."""

import json
import re
import zipfile

from probad import distributions as d
from probad import special
from tests.manual.pages import DOCS, ROOT, read, run


def test_every_family_is_listed():
    listed = set(re.findall(r"^\| `(\w+)` \|", read(DOCS / "distributions.md"), re.MULTILINE))
    assert listed >= set(d.__all__) - {"mixture", "truncated"}


def test_every_special_function_is_listed():
    assert set(re.findall(r"`(\w+)", read(DOCS / "special.md"))) >= set(special.__all__)


def test_every_statistic_of_the_sampler_is_listed():
    names, page = run(DOCS / "sampling.md"), read(DOCS / "sampling.md")
    assert 5.2 < names["level"].mean() < 5.8
    assert all(f"`{name}`" in page for name in names["draws"].stats)


def test_every_part_of_a_saved_file_is_listed():
    page = read(DOCS / "dev" / "file-format.md")
    for path in (ROOT / "tests" / "inference" / "io" / "saved").iterdir():
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("probad.json"))
        for key in [*header, *header["parameters"][0], *header["arrays"]]:
            assert f"`{re.sub('/.*', '/NAME', key)}`" in page
