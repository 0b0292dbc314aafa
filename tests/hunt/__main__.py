"""python -m tests.hunt --first-seed 0 --count 100"""

import argparse
import collections
import sys

from tests.hunt.isolation import Judge
from tests.hunt.shrinking import shrink
from tests.hunt.trial import OUTCOMES, Case


def main():
    parser = argparse.ArgumentParser(description="Hunt for wrong derivatives in random programs.")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--shrink", action="store_true", help="cut down each program that fails")
    options = parser.parse_args()
    counts = collections.Counter()
    with Judge() as judge:
        for seed in range(options.first_seed, options.first_seed + options.count):
            case = Case.of(seed)
            verdict = judge(case)
            counts[verdict.outcome] += 1
            print(f"seed {seed}, {case.route.__name__}: {verdict.outcome}", flush=True)
            if verdict.detail:
                if options.shrink:
                    case, verdict = shrink(case, verdict, judge)
                print(f"\n{case.source}\n\n{verdict.detail}\n", flush=True)
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in OUTCOMES))
    return bool(counts["mismatched"] or counts["crashed"])


if __name__ == "__main__":
    sys.exit(main())
