"""Test cases: the generation of one from a seed, and its comparison with the oracle."""

import linecache
import math
from random import Random
from typing import NamedTuple

import numpy as np

import probad
from probad.engine.codegen import program
from probad.errors import CompileError
from tests.hunt import harnesses, programs
from tests.hunt.duals import Undecided
from tests.hunt.expressions import LENGTH
from tests.hunt.fault_injection import poison_arena
from tests.hunt.oracle import Oracle

OUTCOMES = "agreed", "refused", "mismatched", "crashed", "skipped"

_WEIGHTS = {
    harnesses.Products: 10,
    harnesses.Rows: 5,
    harnesses.Transforms: 2,
    harnesses.Jacobians: 2,
    harnesses.Nested: 1,
}
# What a case has beyond the "core" of control flow, scalars and simple arrays.
_TOPICS = "complex", "views", "algebra", "stencils", "rules", "language"
_HARNESSES = {"third_order": harnesses.ThirdOrder, "fits": harnesses.Fits}
THEMES = "core", *_TOPICS, *_HARNESSES, "lapack"
_POINTS = 8
_DISTINCT_ROWS = 4
_EXACT_VALUES = 0.0, 1.0, -1.0, 0.5


class Case(NamedTuple):
    """A random program, and the harness that differentiates it."""

    seed: int
    harness: type
    takes_vector: bool
    source: str
    most_inline: int = program.MOST_INLINE

    @classmethod
    def of(cls, seed, theme="core"):
        random = Random(seed)
        [harness] = random.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        harness, topic = _HARNESSES.get(theme, harness), theme if theme in _TOPICS else None
        if theme == "lapack":  # small matrices, made to go the way of large ones
            return cls.of(seed, "algebra")._replace(most_inline=-1)
        if theme == "rules" and seed % 3 == 0:
            harness = harnesses.ThirdOrder
        takes_vector = random.random() < 0.4
        straight_line = (
            issubclass(harness, harnesses.Rows)
            and not topic
            and random.random() < (0.75 if takes_vector else 0.6)
        )
        source = programs.generate(
            random,
            takes_vector=takes_vector,
            returns_array=harness.returns_array,
            straight_line=straight_line,
            hazards=seed % 4 == 1,
            topic=topic,
        )
        if harness is harnesses.Fits:
            source = programs.as_log_density(source, takes_vector=takes_vector)
        return cls(seed, harness, takes_vector, source)


class Verdict(NamedTuple):
    """One of `OUTCOMES`, with a description of any failure."""

    outcome: str
    detail: str = ""


def run_case(case):
    """Compare a case with the oracle. The self-check must be off, or it would hide mismatches."""
    program.MOST_INLINE = case.most_inline
    harness = case.harness(_function(case), case.takes_vector)
    oracle, compared = Oracle(case.source, case.takes_vector, harness.order), 0
    for point, data in _inputs(case):
        try:
            expected = harness.expected(oracle, point, data)
            compared += 1
        except Undecided:
            continue
        except CompileError as error:
            return Verdict("refused", f"fit: {error}")
        except (ValueError, IndexError) as error:
            expected = error
        inputs = [point, *data]
        originals = [each.copy() for each in inputs]
        for name, (compute, select) in harness.computations(point, data).items():
            try:
                discrepancy = _discrepancy(compute, select, expected, harness.tolerance)
            except CompileError as error:
                return Verdict("refused", f"{name}: {error}")
            if not all(map(np.array_equal, inputs, originals)):
                discrepancy = "the inputs were changed"
            if discrepancy:
                return Verdict(
                    "mismatched", f"{name}: {discrepancy}\nat {[x.tolist() for x in originals]}"
                )
    return Verdict("agreed" if compared else "skipped")


def _discrepancy(compute, select, expected, tolerance):
    """Describe how the computed result or exception differs from the oracle's, or return None."""
    poison_arena()
    try:
        results = compute()
    except (ValueError, IndexError) as error:
        return None if type(error) is type(expected) else f"it raised {error!r}"
    if isinstance(expected, Exception):
        return f"it did not raise {expected!r}"
    for got, exact in zip(results, select(expected), strict=True):
        got = np.asarray(got)
        if (
            got.shape != exact.shape
            or not np.abs(got - exact).max() <= tolerance * expected.magnitude
        ):
            return f"it gave\n{got}\nin place of\n{exact}"
    return None


def _function(case):
    filename = f"<program {case.seed}>"
    linecache.cache[filename] = 0, None, case.source.splitlines(keepends=True), filename
    names = {"pb": probad, "math": math, "np": np, "__name__": __name__}
    exec(compile(case.source, filename, "exec"), names)
    return names["program"]


def _inputs(case):
    """Yield points and data. Some entries are round numbers, to hit equality tests and poles."""
    random = Random(f"inputs {case.seed}")

    def floats(count, fraction_exact):
        return np.array(
            [
                random.choice(_EXACT_VALUES)
                if random.random() < fraction_exact
                else random.uniform(-1.6, 1.6)
                for _ in range(count)
            ]
        )

    for index in range(_POINTS):
        fraction_exact = index % 2 * 0.6
        ks = np.array(random.sample(range(5), _DISTINCT_ROWS))
        codes = np.array(random.choices(range(LENGTH), k=LENGTH))
        data = floats(_DISTINCT_ROWS, fraction_exact), ks, floats(LENGTH, fraction_exact), codes
        yield floats(LENGTH if case.takes_vector else 3, fraction_exact), data
