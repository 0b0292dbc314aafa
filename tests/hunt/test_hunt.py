"""Run the fuzzer on a few seeds, and check that it detects an injected fault."""

from tests.hunt.cases import Case
from tests.hunt.fault_injection import disable_opaque_comparisons
from tests.hunt.isolation import IsolatedRunner

SEEDS = range(6)
TESTS_FOR_EQUALITY = 788  # the seed of a program that compares a parameter for equality


def test_first_programs():
    with IsolatedRunner() as run_case:
        verdicts = {seed: run_case(Case.of(seed)) for seed in (*SEEDS, TESTS_FOR_EQUALITY)}
    assert {seed: each for seed, each in verdicts.items() if each.outcome != "agreed"} == {}


def test_mismatch_is_found_without_a_work_around():
    with IsolatedRunner(prepare=disable_opaque_comparisons) as run_case:
        assert run_case(Case.of(TESTS_FOR_EQUALITY)).outcome == "mismatched"
