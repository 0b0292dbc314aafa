"""The fuzzer's command line: python -m tests.hunt --first-seed 0 --count 100"""

import argparse
import collections
import sys

from tests.hunt.cases import OUTCOMES, Case
from tests.hunt.isolation import IsolatedRunner
from tests.hunt.shrinking import shrink


def main():
    parser = argparse.ArgumentParser(description="Check the derivatives of random programs.")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--shrink", action="store_true", help="minimise each failing program")
    options = parser.parse_args()
    counts = collections.Counter()
    with IsolatedRunner() as run_case:
        for seed in range(options.first_seed, options.first_seed + options.count):
            case = Case.of(seed)
            verdict = run_case(case)
            counts[verdict.outcome] += 1
            print(f"seed {seed}, {case.harness.__name__}: {verdict.outcome}", flush=True)
            if verdict.detail:
                if options.shrink:
                    case, verdict = shrink(case, verdict, run_case)
                print(f"\n{case.source}\n\n{verdict.detail}\n", flush=True)
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES))
    return bool(counts["mismatched"] or counts["crashed"])


if __name__ == "__main__":
    sys.exit(main())
