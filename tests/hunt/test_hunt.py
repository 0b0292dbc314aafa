"""Run the fuzzer on a few seeds, and check that it detects an injected fault."""

import pytest

from probad.engine.toolchain.enzyme import TRIPLE_VARIABLE
from tests.hunt.cases import THEMES, Case
from tests.hunt.fault_injection import disable_opaque_comparisons
from tests.hunt.isolation import IsolatedRunner

SEEDS = range(6)
TESTS_FOR_EQUALITY = 788  # the seed of a program that compares a parameter for equality


def test_first_programs():
    with IsolatedRunner() as run_case:
        verdicts = {seed: run_case(Case.of(seed)) for seed in (*SEEDS, TESTS_FOR_EQUALITY)}
    assert {seed: each for seed, each in verdicts.items() if each.outcome != "agreed"} == {}


@pytest.mark.slow
def test_one_program_of_each_theme():
    with IsolatedRunner() as run_case:
        verdicts = {theme: run_case(Case.of(0, theme)) for theme in THEMES[1:]}
    failed = {theme: each for theme, each in verdicts.items() if each.outcome != "agreed"}
    # A write through a `reshape` that may have copied is refused by design.
    assert {theme: each for theme, each in failed.items() if "readonly" not in each.detail} == {}


@pytest.mark.parametrize("triple", ["arm64-apple-macosx14.0.0", "aarch64-unknown-linux-gnu"])
def test_programs_with_another_target(triple, monkeypatch):
    monkeypatch.setenv(TRIPLE_VARIABLE, triple)
    with IsolatedRunner() as run_case:
        verdicts = [run_case(Case.of(2, theme)) for theme in ("core", "stencils")]
    assert [each for each in verdicts if each.outcome != "agreed"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "theme"), [(464, "core"), (53000024, "core"), (51000018, "third_order")]
)
def test_programs_that_enzyme_alone_fails_on(seed, theme):
    with IsolatedRunner() as run_case:
        assert run_case(Case.of(seed, theme)).outcome == "agreed"


def test_mismatch_is_found_without_a_work_around():
    with IsolatedRunner(prepare=disable_opaque_comparisons) as run_case:
        assert run_case(Case.of(TESTS_FOR_EQUALITY)).outcome == "mismatched"
