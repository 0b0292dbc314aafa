import inspect

import probad as pb
from tests.manual import api, pages


def test_the_reference_is_up_to_date():
    assert pages.read(pages.DOCS / "api.md") == api.reference(), "run `python -m tests.manual`"


def test_the_table_of_options_has_those_of_fit():
    listed = {option.strip("`") for option, _ in pages.table(pages.DOCS / "fitting.md", "Options")}
    assert listed == inspect.signature(pb.fit).parameters.keys() - {"model", "data"}
