"""The code on every page runs, and prints what the page shows."""

import contextlib

import pytest

from tests.manual import pages


def runs():
    """Yield a case for each page and set of requirements, so that a skip hides no other block."""
    for page in pages.PAGES:
        live = [block for block in pages.blocks(page) if "skip" not in block.marks]
        for needs in sorted({block.needs for block in live}, key=sorted):
            yield pytest.param(page, needs, id="-".join([page.stem, *sorted(needs)]))


@pytest.mark.parametrize(("page", "needs"), list(runs()))
def test_page(page, needs, tmp_path):
    if missing := sorted(need for need in needs if not pages.is_present(need)):
        pytest.skip(f"some of the code in {page.name} needs {' and '.join(missing)}")
    with contextlib.chdir(tmp_path):
        pages.run(page, needs)


def test_code_that_may_be_skipped_is_valid_python():
    for page in pages.PAGES:
        for block in pages.blocks(page):
            block.code()


def page_of(directory, text):
    (directory / "page.md").write_text(text.replace("~", "```"))
    return directory / "page.md"


def test_marks_choose_the_blocks(tmp_path):
    page = page_of(
        tmp_path,
        "~python\nran = [0]\nprint(1, 2, 3)\n~\nIt prints:\n~text\n1  ...\n3\n~\n"
        "<!-- needs: a, b -->\n~python\nran += [1]\n~\n"
        "<!-- skip: it needs a cluster -->\n\n~python\nran += [2]\n~\n",
    )
    assert pages.run(page, {"a"})["ran"] == [0]
    assert pages.run(page, {"a", "b"})["ran"] == [0, 1]
    assert pages.is_present("numpy.linalg") and not pages.is_present("absent.module")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n~python\nprint(1.25)\n~\n~text\n1.2\n~\n", "line 2 shows"),
        ("~python\nprint(1.25)\n~\n~text\n1x25\n~\n", "line 1 shows"),
        ("<!-- warns -->\n~python\npass\n~\n", "DID NOT WARN"),
        ("<!-- skip -->\n~python\npass\n~\n", "is not `needs"),
        ("~py\npass\n~\n", "unknown language"),
        ("- item\n  ~python\n  pass\n  ~\n", "indented"),
    ],
)
def test_a_faulty_page_fails(tmp_path, text, message):
    with pytest.raises((AssertionError, ValueError, pytest.fail.Exception), match=message):
        pages.run(page_of(tmp_path, text))
