"""Describe this installation of probad, and test it. The exit status is 1 if a test fails."""

import argparse
import sys

from probad.checkup import environment, self_test


def main(arguments: list[str] | None = None) -> int:
    argparse.ArgumentParser(prog="python -m probad", description=__doc__).parse_args(arguments)
    for label, text in environment.describe():
        print(f"{label:<10} {text}", flush=True)
    print("\nSelf-test, compiled afresh and compared with closed forms")
    has_failed = False
    for label, failure in self_test.run():
        print(f"{label:<10} {'ok' if failure is None else f'FAILED: {failure}'}", flush=True)
        has_failed |= failure is not None
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
