import re
from pathlib import Path

from numpy.testing import assert_allclose

PAGE = Path(__file__).resolve().parents[2] / "docs" / "models.md"


def test_the_manual_on_models_runs_and_prints_what_it_shows(capsys):
    page, names = PAGE.read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    (shown,) = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert shown in capsys.readouterr().out
    found = names["density"].constrain(names["found"].x)["P"]
    assert_allclose(found, [[2 / 3, 1 / 3], [0.5, 0.5]], atol=1e-4)
