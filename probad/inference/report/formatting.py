"""Results as text."""

import math
import textwrap
from collections.abc import Sequence

_ERROR_DIGITS = 3


def estimate_and_error(estimate: float, error: float) -> tuple[str, str]:
    """Both as text, with the estimate rounded to the last digit that is shown of its error."""
    if not (0 < error < math.inf and math.isfinite(estimate)):
        return f"{estimate:.6g}", f"{error:g}"
    decimals = _ERROR_DIGITS - 1 - _exponent(error)
    if -4 <= decimals <= 8 and abs(estimate) < 1e16:
        estimate, error = round(float(estimate), decimals), round(float(error), decimals)
        return f"{estimate:z.{max(decimals, 0)}f}", f"{error:.{max(decimals, 0)}f}"
    digits = min(max(_exponent(estimate or error) + decimals, 0), 16)
    return f"{estimate:.{digits}e}", f"{error:.{_ERROR_DIGITS - 1}e}"


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table, with the first column to the left and the rest to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return [
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in table
    ]


def wrapped(paragraph: str) -> str:
    return textwrap.fill(paragraph, width=88, subsequent_indent="  ")


def _exponent(number: float) -> int:
    return math.floor(math.log10(abs(number)))
