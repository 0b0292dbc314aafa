"""Format results as plain text for a terminal, and as HTML for a notebook."""

import math
import textwrap
from collections.abc import Sequence
from html import escape
from typing import NamedTuple, TypeVar

from probad.inference.problems import Problem

_ERROR_DIGITS = 3
_MAX_ROWS = 40
_HEAD, _TAIL = 6, 2  # the entries shown of a long parameter, in a table with more rows than that

Row = TypeVar("Row")


class Report(NamedTuple):
    """What a result prints. The first row of `table` is its header, and the first column labels.

    A row that stands for omitted entries has only a label.
    """

    title: str
    notes: Sequence[str]
    table: Sequence[Sequence[str]]

    def text(self, problems: Sequence[Problem]) -> str:
        rows, lines = self._padded_rows(), [self.title, *map(_wrapped, self.notes), ""]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        for label, *cells in rows:
            lines.append("  ".join([label.ljust(first), *map(str.rjust, cells, widths)]).rstrip())
        paragraphs = (_wrapped(f"{problem.code}: {problem.message}") for problem in problems)
        return "\n\n".join(["\n".join(lines), *paragraphs])

    def html(self, problems: Sequence[Problem]) -> str:
        header, *rows = self._padded_rows()
        heading = [f"<strong>{escape(self.title)}</strong>", *map(escape, self.notes)]
        parts = [f"<p>{'<br>'.join(heading)}</p>", "<table>"]
        parts.append(f"<thead><tr>{_cells('th', header, 'right')}</tr></thead><tbody>")
        for label, *cells in rows:
            parts.append(f"<tr>{_cells('th', [label], 'left')}{_cells('td', cells, 'right')}</tr>")
        parts.append("</tbody></table>")
        for problem in problems:
            parts.append(
                '<p style="border-left: 4px solid #d55e00; padding-left: 0.6em">'
                f"<strong>{escape(problem.code)}</strong>: {escape(problem.message)}</p>"
            )
        # The classes keep MathJax from reading a dollar sign in a name as a formula.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def _padded_rows(self) -> list[list[str]]:
        return [[*row, *[""] * (len(self.table[0]) - len(row))] for row in self.table]


def abridged(groups: Sequence[Sequence[Row]]) -> list[Row | str]:
    """Choose the rows to show from each parameter's group. A string labels the omitted ones."""
    is_long = sum(map(len, groups)) > _MAX_ROWS
    shown: list[Row | str] = []
    for rows in groups:
        hidden = len(rows) - _HEAD - _TAIL
        is_cut = is_long and hidden > 2
        shown += [*rows[:_HEAD], f"... {hidden:,} more", *rows[-_TAIL:]] if is_cut else rows
    return shown


def estimate_and_error(estimate: float, error: float) -> tuple[str, str]:
    """Format an estimate and its error, both rounded to the error's last displayed digit."""
    if not (0 < error < math.inf and math.isfinite(estimate)):
        return f"{estimate:.6g}", f"{error:g}"
    decimals = _ERROR_DIGITS - 1 - math.floor(math.log10(error))
    if -4 <= decimals <= 8 and abs(estimate) < 1e16:
        estimate, error = round(float(estimate), decimals), round(float(error), decimals)
        return f"{estimate:z.{max(decimals, 0)}f}", f"{error:.{max(decimals, 0)}f}"
    digits = min(max(math.floor(math.log10(abs(estimate or error))) + decimals, 0), 16)
    return f"{estimate:.{digits}e}", f"{error:.{_ERROR_DIGITS - 1}e}"


def percent(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def counted(number: float, noun: str) -> str:
    return f"{number:,.12g} {noun}{'' if number == 1 else 's'}"


def observations(nobs: float, n_omitted: int) -> str:
    return counted(nobs, "observation") + omitted(n_omitted)


def omitted(rows: int) -> str:
    return f" ({counted(rows, 'incomplete row')} omitted)" if rows else ""


def _wrapped(paragraph: str) -> str:
    return textwrap.fill(paragraph, width=88, subsequent_indent="  ")


def _cells(tag: str, cells: Sequence[str], side: str) -> str:
    return "".join(f'<{tag} style="text-align: {side}">{escape(cell)}</{tag}>' for cell in cells)
