"""The fuzzer's command line: python -m tests.hunt --first-seed 0 --count 100"""

import argparse
import collections
import os
import sys
import time

from probad.engine.toolchain.enzyme import TRIPLE_VARIABLE
from tests.hunt.cases import OUTCOMES, THEMES, Case
from tests.hunt.isolation import IsolatedRunner
from tests.hunt.shrinking import shrink


def main():
    parser = argparse.ArgumentParser(description="Check the derivatives of random programs.")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--shrink", action="store_true", help="minimise each failing program")
    parser.add_argument("--themes", nargs="+", choices=THEMES, default=THEMES, help="taken in turn")
    parser.add_argument("--triple", default="", help="the target that Enzyme's LLVM optimises for")
    options = parser.parse_args()
    os.environ[TRIPLE_VARIABLE] = options.triple
    counts = collections.Counter()
    with IsolatedRunner() as run_case:
        for seed in range(options.first_seed, options.first_seed + options.count):
            theme = options.themes[seed % len(options.themes)]
            case = Case.of(seed, theme)
            start = time.perf_counter()
            verdict = run_case(case)
            counts[verdict.outcome] += 1
            result = f"{verdict.outcome} in {time.perf_counter() - start:.1f} s"
            print(f"seed {seed}, {theme}, {case.harness.__name__}: {result}", flush=True)
            if verdict.detail:
                if options.shrink:
                    case, verdict = shrink(case, verdict, run_case)
                print(f"\n{case.source}\n\n{verdict.detail}\n", flush=True)
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES))
    return bool(counts["mismatched"] or counts["crashed"])


if __name__ == "__main__":
    sys.exit(main())
