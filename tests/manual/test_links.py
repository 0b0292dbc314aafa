import re

import pytest

from tests.manual.pages import DOCS, FENCE, PAGES, ROOT, read


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", read(page)))
    targets = re.findall(r'(?:\]\(|src=")([^)"]+)', prose)
    for path, _, anchor in (target.partition("#") for target in targets if "://" not in target):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """Return the anchors that GitHub generates from the page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_link_targets_exist(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_index_lists_every_page_and_example():
    listed = {target for target, _ in links(DOCS / "index.md")}
    assert listed >= {*DOCS.rglob("*.md"), *ROOT.glob("examples/*.py")} - {DOCS / "index.md"}
