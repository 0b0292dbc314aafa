"""A quick slice of the hunt, and proof that it can fail."""

from tests.hunt.isolation import Judge
from tests.hunt.sabotage import show_comparisons_to_llvm
from tests.hunt.trial import Case

SEEDS = range(6)
TESTS_FOR_EQUALITY = 788  # the seed of a program that does


def test_first_programs():
    with Judge() as judge:
        verdicts = {seed: judge(Case.of(seed)) for seed in (*SEEDS, TESTS_FOR_EQUALITY)}
    assert {seed: each for seed, each in verdicts.items() if each.outcome != "agreed"} == {}


def test_mismatch_is_found_without_a_work_around():
    with Judge(prepare=show_comparisons_to_llvm) as judge:
        assert judge(Case.of(TESTS_FOR_EQUALITY)).outcome == "mismatched"
