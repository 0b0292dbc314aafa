"""A quick slice of the hunt, and proof that it can fail."""

from tests.hunt.isolation import Judge
from tests.hunt.trial import Case

SEEDS = range(16)


def test_first_programs():
    with Judge() as isolated:
        verdicts = {seed: isolated(Case.of(seed)) for seed in SEEDS}
    assert {seed: each for seed, each in verdicts.items() if each.outcome != "agreed"} == {}
