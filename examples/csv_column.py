"""Read one column of numbers from a CSV file, for quickstart.py.

Anything ambiguous raises a ValueError that names the cause.
"""

import io
import re
import sys
from pathlib import Path

import pandas as pd

NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
THOUSANDS = r"[+-]?[1-9]\d?\d?[.,]\d{3}"
MISSING = r"|nan|#?n/?a|null"
TOTAL = r"(?:(?:grand |sub-?)?totals?|sum|mean|average):?"


def read_column(path, column):
    """Return the column as an array of floats, with NaN for missing values."""
    from bs4 import UnicodeDammit  # here, so that the quickstart needs it only to read a file

    text = UnicodeDammit(Path(path).read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    table, delimiter = read_table(text, column)
    cells = select_column(table, column)
    numbers = parse_numbers(cells, delimiter)
    if numbers.isna().all():
        raise ValueError(f"there are no rows with a value below the header {column!r}")
    if blank := cells.index[-1] - table.index[0] - len(cells):
        print(f"{path}: blank lines skipped: {blank}", file=sys.stderr)
    return numbers.to_numpy()


def read_table(text, column):
    """Return the cells from the header down, indexed by line number, and the delimiter."""
    name = re.escape(column.replace('"', '""'))
    for delimiter in ",;\t|":
        edge, padding = rf"[{delimiter}\r\n]", r'[ \t\xa0"]*'
        if not re.search(edge + padding + name + padding + edge, f"\n{text}\n", re.IGNORECASE):
            continue
        table = split_cells(text, delimiter)
        is_name = table.apply(lambda cells: cells.str.casefold() == column.casefold())
        if header := first_line(is_name.any(axis=1)):
            return table.loc[header:], delimiter
    raise ValueError(f"no column is named {column!r}. The file begins {text.strip()[:200]!r}")


def split_cells(text, delimiter):
    """Return every cell as text. Rows are numbered from 1, and an absent field is NA."""
    try:
        table = pd.read_csv(
            io.StringIO(text, newline=None),
            sep=delimiter,
            names=range(1 + max(line.count(delimiter) for line in text.splitlines())),
            dtype="string",
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            engine="python",  # the C engine cannot distinguish an absent field from an empty one
        )
    except pd.errors.ParserError as error:
        raise ValueError(f"a quotation mark is misplaced or not closed ({error})") from None
    table.index += 1
    return table.apply(lambda cells: cells.str.strip())


def select_column(table, column):
    """Return the column's cells, after checking that every non-blank row is an observation."""
    header, rows = table.iloc[0].dropna(), table.iloc[1:]
    position, *duplicates = header.index[header.str.casefold() == column.casefold()]
    if duplicates:
        raise ValueError(f"line {header.name} names more than one column {column!r}")
    rows = rows[(rows.fillna("") != "").any(axis=1)]
    fields, extra = rows.count(axis=1), rows.iloc[:, len(header) :].fillna("")
    if line := first_line((fields < len(header)) | (extra != "").any(axis=1)):
        raise ValueError(f"line {line} has {fields[line]} fields, the header has {len(header)}")
    for _, cells in rows.items():
        if line := first_line(cells.str.fullmatch(TOTAL, case=False, na=False)):
            raise ValueError(f"line {line} looks like a total, not an observation: remove it")
    return rows[position]


def parse_numbers(cells, delimiter):
    """Convert cells to floats. They must all use a decimal point, or all a decimal comma."""
    present = cells[~cells.str.fullmatch(MISSING, case=False)].str.replace("−", "-")
    has_comma, has_point = (present.str.contains(mark, regex=False) for mark in ",.")
    has_point &= ~has_comma
    mark = "." if delimiter == "," or has_point.any() else ","
    marked = present[has_comma if mark == "," else has_point]
    if (mark == "," or delimiter == ";") and len(marked) and marked.str.fullmatch(THOUSANDS).all():
        raise ValueError(
            f"line {marked.index[0]}: the {mark!r} in {marked.iloc[0]} may mark thousands. Save "
            "the file with commas between fields, and numbers like 1234.5"
        )
    plain = present.str.replace(mark, ".")
    if line := first_line(~plain.str.fullmatch(NUMBER)):
        advice = f"Write numbers like 1234{mark}5, and leave a missing value empty"
        if cells[line].startswith(("<", ">", "≤", "≥")):
            advice = "It is censored, and dropping it would bias the fit: use probad.Censored"
        elif has_comma[line] and mark == "." and len(marked):
            advice += f". Line {marked.index[0]} has a point, in {marked.iloc[0]!r}"
        raise ValueError(f"line {line}: {cells[line]!r} is not a number. {advice}")
    return plain.astype(float).reindex(cells.index)


def first_line(condition):
    """Return the first line number at which the condition holds, or None."""
    return condition.idxmax() if condition.any() else None
