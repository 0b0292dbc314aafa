"""Write the parts of the manual that come from the code: the API reference and the figure."""

import contextlib

from tests.manual import api, pages

(pages.DOCS / "api.md").write_text(api.reference(), encoding="utf-8")
with contextlib.chdir(pages.DOCS / "images"):
    pages.run(pages.ROOT / "README.md")
