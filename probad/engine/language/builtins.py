"""Python's functions of sequences that Numba lacks."""

import functools
from typing import Any

from probad.engine.frontend.overloads import substitute


@substitute(functools.reduce)
def reduce(function: Any, items: Any, initial: Any = None) -> Any:
    remaining = iter(items)
    if initial is None:  # noqa: SIM108 - Numba prunes only a statement
        total = next(remaining)
    else:
        total = initial
    for item in remaining:
        total = function(total, item)
    return total
