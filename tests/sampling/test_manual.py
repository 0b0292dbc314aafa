import runpy

import pytest

from tests.inference.test_result_pages import DOCS, run


def test_the_page_on_sampling_runs_and_lists_every_statistic():
    page, names = run("sampling.md")
    assert 5.2 < names["level"].mean() < 5.8
    assert all(f"`{name}`" in page for name in names["draws"].stats)


def test_the_three_methods_agree_on_the_hierarchical_example():
    fit, laplace, draws = runpy.run_path(str(DOCS.parent / "examples/hierarchical.py"))["main"]()
    for name, truth in {"mean": 8.0, "spread": 1.5, "noise": 0.8}.items():
        centre, sd = draws[name].mean(), draws[name].std()
        assert centre == pytest.approx(truth, abs=3 * sd)
        assert [fit.params[name], laplace.mode[name]] == pytest.approx([centre] * 2, abs=1.5 * sd)
        assert [fit.stderr[name], laplace.stderr[name]] == pytest.approx([sd] * 2, rel=0.3)
