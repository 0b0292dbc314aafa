"""Hints for error messages, on how to convert a value that is not a real number."""

import datetime
import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np

ON_A_GPU = (
    'It is on a GPU, where only device="cuda" reads columns. Pass that, or copy it to the host.'
)
OPEN_ENDS = (
    "If it marks the open end of a censored value, dropping such rows would bias the fit: fit a "
    "family to probad.Censored(lower, upper), or give your own function a finite number there and "
    "a column that says which rows are censored. To pass it to your own function as it is, wrap "
    "the column in probad.raw()."
)
CATEGORIES = (
    'To index a parameter by group, declare it with shape="column.levels", or pass integer codes '
    "from 0, as pd.factorize(column)[0] gives. For a regression, pass columns of 0 and 1, as "
    "pd.get_dummies(column) gives."
)
NUMBERS_AS_TEXT = "Convert it, as with pd.to_numeric(column) or np.asarray(column, dtype=float)."
_ELAPSED = "pass the time elapsed in a unit of your choice, as in "
_DATES = _ELAPSED + "(dates - dates.min()) / np.timedelta64(1, 'D') for days."

# The first pattern that matches a whole text gives the hint.
_TEXTS = {
    r"[-–—.?]*|#?n\.?/?a\.?|<na>|nan|null|none|missing": (
        "If it marks a missing value, make it NaN, as pd.read_csv(..., na_values=[...]) does, "
        'and pass nan_policy="omit".'
    ),
    r"([<>≤≥]=?\s*\S.*)|n\.?d\.?|b\.?d\.?l\.?|b?lo[dq]|\d[\d.]*\+": (
        "A value beyond a limit, such as a detection limit, is censored: fit a family to "
        "probad.Censored(lower, upper), with the limit as one end and -inf or inf as the other. "
        "Dropping such rows, or putting in the limit, would bias the fit."
    ),
    r"\d{1,4}([-/.])(\d\d?|[a-z]{3})\1\d{1,4}([ t]\d.*)?|\d\d?:\d\d.*": (
        "If it is a date or a time, parse it with pd.to_datetime, and " + _DATES
    ),
    r"[-+]?[1-9]\d?\d?,\d{3}": (
        "Its comma may mark decimals or thousands. Read the file with pd.read_csv(..., "
        "decimal=',') or with thousands=',', whichever is meant."
    ),
    r"[-+]?(\d*|\d{1,3}([.\s]\d{3})+),\d+(e[-+]?\d+)?": (
        "It has a decimal comma. Read the file with pd.read_csv(..., decimal=','), and with "
        "thousands= if digits are grouped."
    ),
    r"[-+]?\d{1,3}([,.'’\s]\d{3})+(\.\d*)?": (
        "Its digits are grouped. Read the file with pd.read_csv(..., thousands=...)."
    ),
    r"[−–]\s*[\d.,]+": "Replace its typographic minus sign with '-', and convert it to a number.",
    r"[-+(]?[$€£¥~≈]?\s*[-+]?\.?\d.*": (
        "Remove units and other signs, bring all rows to one unit, and convert them to numbers."
    ),
}


def for_item(item: Any) -> str:
    if isinstance(item, str | bytes):
        text = as_text(item).strip().lower()
        matches = (hint for pattern, hint in _TEXTS.items() if re.fullmatch(pattern, text))
        return next(matches, f"Correct it, unless the column holds categories. {CATEGORIES}")
    if isinstance(item, datetime.timedelta | np.timedelta64):
        return f"For durations, {_ELAPSED}column / np.timedelta64(1, 'D') for days."
    if isinstance(item, datetime.date | datetime.time | np.datetime64) or hasattr(item, "ordinal"):
        return f"For dates and times, {_DATES}"
    if isinstance(item, numbers.Complex):
        return "For complex numbers, pass .real and .imag as two columns, or their abs()."
    if isinstance(item, Mapping):
        return "Make a table of such records first, as pd.DataFrame(records) does."
    if hasattr(item, "left") and hasattr(item, "right"):
        return "For values in intervals, fit a family to probad.Censored(lower, upper)."
    if isinstance(item, Sized):
        return (
            "Make nested values of one length a 2-D array, as np.stack(column) does, "
            "or give each a row of its own, as a table's .explode() does. If their lengths differ, "
            "wrap the column in probad.ragged()."
        )
    return "Convert it to real numbers."


def for_whole(given: Any) -> str:
    """Return the hint for something that was given in place of a whole array."""
    if isinstance(given, str | bytes | os.PathLike):
        return "Pass the values themselves, not the name of a column or a file."
    if hasattr(given, "toarray"):
        return "Make a sparse matrix dense with .toarray()."
    if isinstance(given, Iterable) and not isinstance(given, Mapping):
        return "Make a list of it."
    return for_item(given) if isinstance(given, np.generic | datetime.date | complex) else ""


def as_text(item: str | bytes) -> str:
    return item.decode(errors="replace") if isinstance(item, bytes) else str(item)


def spells_number(item: Any) -> bool:
    if not isinstance(item, str | bytes):
        return False
    try:
        float(as_text(item))
    except ValueError:
        return False
    return True
