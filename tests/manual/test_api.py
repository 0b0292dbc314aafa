from tests.manual import api, pages


def test_the_reference_is_up_to_date():
    assert pages.read(pages.DOCS / "api.md") == api.reference(), "run `python -m tests.manual`"
