"""Fit a built-in family and a hand-written density to the same data, and compare them.

python examples/quickstart.py                    the ball bearings below
python examples/quickstart.py FILE.csv COLUMN    a column of your own
"""

import csv
import io
import math
import re
import sys
from pathlib import Path

import numpy as np

import probad as pb
from probad import distributions as d

# Millions of revolutions before each of 23 ball bearings failed. J. Lieblein and M. Zelen (1956),
# "Statistical investigation of the fatigue life of deep-groove ball bearings", Journal of Research
# of the National Bureau of Standards 57, 273-316. A work of the US government: public domain.
BEARINGS = [
    *(17.88, 28.92, 33.00, 41.52, 42.12, 45.60, 48.48, 51.84, 51.96, 54.12, 55.56, 67.80),
    *(68.64, 68.64, 68.88, 84.12, 93.12, 98.64, 105.12, 105.84, 127.92, 128.04, 173.40),
]


@pb.likelihood(loc=pb.real(), scale=pb.positive())
def gumbel(x, loc, scale):
    """The log-density of one observation. probad derives its gradient and Hessian."""
    z = (x - loc) / scale
    return -z - math.exp(-z) - math.log(scale)


def compare(x):
    family = d.weibull_min if np.nanmin(x) > 0 else d.norm
    built_in = pb.fit(family, x, nan_policy="omit")
    start = {"loc": np.nanmean(x), "scale": np.nanstd(x) or 1.0}
    by_hand = pb.fit(gumbel, x, start=start, nan_policy="omit")
    print(built_in, by_hand, sep="\n\n")
    if built_in.converged and by_hand.converged:
        better = family.name if built_in.aic < by_hand.aic else "gumbel"
        print(f"\nAIC prefers {better}, by {abs(built_in.aic - by_hand.aic):.2f}.")


# The rest reads a CSV file. It stops at any line that it would have to guess about.

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
MISSING = re.compile(r"|nan|#?n/?a|null", re.IGNORECASE)
SUMMARY = re.compile(r"(grand |sub-?)?totals?|sum|mean|average", re.IGNORECASE)


def read_column(path, column):
    delimiter, ((header_line, header), *rows) = find_table(read_text(path), column)
    position = [name.casefold() for name in header].index(column.casefold())
    cells = {}
    for line, row in rows:
        if len(row) < len(header) or any(row[len(header) :]):
            raise ValueError(f"line {line} has {len(row)} fields, the header has {len(header)}")
        if any(SUMMARY.fullmatch(cell.rstrip(":")) for cell in row):
            raise ValueError(f"line {line} looks like a total, not an observation: remove it")
        cells[line] = row[position]
    if all(map(MISSING.fullmatch, cells.values())):
        raise ValueError(f"there are no rows with a value below the header {column!r}")
    if blank := rows[-1][0] - header_line - len(rows):
        print(f"{path}: lines without a value, skipped: {blank}", file=sys.stderr)
    mark = decimal_mark(cells.values(), delimiter)
    return np.array([read_number(cell, mark, line) for line, cell in cells.items()])


def decimal_mark(cells, delimiter):
    mark = "," if delimiter != "," and not any("." in cell for cell in cells) else "."
    marked = [cell for cell in cells if mark in cell]
    may_be_thousands = all(re.fullmatch(r"[-+−]?[1-9]\d?\d?[.,]\d{3}", cell) for cell in marked)
    if marked and may_be_thousands and (mark == "," or delimiter == ";"):
        raise ValueError(
            f"the {mark!r} in {marked[0]} may mark thousands: save the file with commas between "
            "fields and numbers like 1234.5"
        )
    return mark


def read_number(cell, mark, line):
    if MISSING.fullmatch(cell):
        return math.nan
    if not NUMBER.fullmatch(plain := cell.replace("−", "-").replace(mark, ".")):
        raise ValueError(
            f"line {line}: {cell!r} is not a number like 1234.5. Correct it, or remove the line"
        )
    return float(plain)


def read_text(path):
    raw = Path(path).read_bytes()
    try:
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252")


def find_table(text, column):
    """The delimiter, and the numbered, filled lines from the header that names the column on."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        rows = [(line, row) for line, row in rows if any(row)]
        for index, (line, row) in enumerate(rows):
            header = [cell.casefold() for cell in row]
            if header.count(column.casefold()) > 1:
                raise ValueError(f"line {line} names more than one column {column!r}")
            if column.casefold() in header:
                return delimiter, rows[index:]
    first_line = text.strip().partition("\n")[0].strip()
    raise ValueError(f"no column is named {column!r}. The file begins {first_line[:200]!r}")


def main(arguments):
    if len(arguments) not in (0, 2):
        sys.exit(__doc__)
    try:
        x = read_column(*arguments) if arguments else np.array(BEARINGS)
    except (OSError, ValueError, csv.Error) as error:
        sys.exit(f"{arguments[0]}: {error}")
    compare(x)


if __name__ == "__main__":
    main(sys.argv[1:])
