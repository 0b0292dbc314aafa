"""One program, from its seed to a verdict."""

import linecache
import math
from random import Random
from typing import NamedTuple

import numpy as np

from probad.errors import CompileError
from tests.hunt import programs, routes
from tests.hunt.duals import Undecided
from tests.hunt.expressions import LENGTH
from tests.hunt.oracle import Oracle
from tests.hunt.sabotage import soil_the_arena

OUTCOMES = "agreed", "refused", "mismatched", "crashed", "skipped"

_SHARES = {
    routes.Products: 10,
    routes.Rows: 5,
    routes.Transforms: 2,
    routes.Jacobians: 2,
    routes.Nested: 1,
}
_POINTS = 8
_DISTINCT_ROWS = 4
_EXACT_VALUES = 0.0, 1.0, -1.0, 0.5
_TOLERANCE = 1e-10  # relative to the largest number on the way to the result


class Case(NamedTuple):
    seed: int
    route: type
    takes_vector: bool
    source: str

    @classmethod
    def of(cls, seed):
        random = Random(seed)
        [route] = random.choices(list(_SHARES), list(_SHARES.values()))
        takes_vector = random.random() < 0.4
        straight = route is routes.Rows and random.random() < (0.75 if takes_vector else 0.6)
        source = programs.generate(
            random,
            takes_vector=takes_vector,
            returns_array=route.returns_array,
            straight=straight,
            hazards=seed % 4 == 1,
        )
        return cls(seed, route, takes_vector, source)


class Verdict(NamedTuple):
    outcome: str
    detail: str = ""


def judge(case):
    """The self-check must be off, or it would turn mismatches into refusals."""
    route = case.route(_function(case), case.takes_vector)
    oracle, compared = Oracle(case.source, case.takes_vector), 0
    for point, data in _inputs(case):
        try:
            expected = route.expected(oracle, point, data)
            compared += 1
        except Undecided:
            continue
        except (ValueError, IndexError) as error:
            expected = error
        inputs = [point, *data]
        originals = [each.copy() for each in inputs]
        for name, (compute, select) in route.computations(point, data).items():
            try:
                fault = _fault(compute, select, expected)
            except CompileError as error:
                return Verdict("refused", f"{name}: {error}")
            if not all(map(np.array_equal, inputs, originals)):
                fault = "the inputs were changed"
            if fault:
                return Verdict(
                    "mismatched", f"{name}: {fault}\nat {[x.tolist() for x in originals]}"
                )
    return Verdict("agreed" if compared else "skipped")


def _fault(compute, select, expected):
    soil_the_arena()
    try:
        results = compute()
    except (ValueError, IndexError) as error:
        return None if type(error) is type(expected) else f"it raised {error!r}"
    if isinstance(expected, Exception):
        return f"it did not raise {expected!r}"
    for got, exact in zip(results, select(expected), strict=True):
        got = np.asarray(got)
        if got.shape != exact.shape or not np.abs(got - exact).max() <= _TOLERANCE * expected.peak:
            return f"it gave\n{got}\nin place of\n{exact}"
    return None


def _function(case):
    filename = f"<program {case.seed}>"
    linecache.cache[filename] = 0, None, case.source.splitlines(keepends=True), filename
    names = {"math": math, "np": np, "__name__": __name__}
    exec(compile(case.source, filename, "exec"), names)
    return names["program"]


def _inputs(case):
    """Points and data. Some entries are round numbers, which meet equality tests and poles."""
    random = Random(f"inputs {case.seed}")

    def floats(count, share_exact):
        return np.array(
            [
                random.choice(_EXACT_VALUES)
                if random.random() < share_exact
                else random.uniform(-1.6, 1.6)
                for _ in range(count)
            ]
        )

    for index in range(_POINTS):
        share_exact = index % 2 * 0.6
        ks = np.array(random.sample(range(5), _DISTINCT_ROWS))
        codes = np.array(random.choices(range(LENGTH), k=LENGTH))
        data = floats(_DISTINCT_ROWS, share_exact), ks, floats(LENGTH, share_exact), codes
        yield floats(LENGTH if case.takes_vector else 3, share_exact), data
