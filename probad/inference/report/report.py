"""A result laid out for reading, in a terminal or a notebook."""

import abc
import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from probad.inference.problems import Problem
from probad.inference.report.formatting import aligned, wrapped

_MOST_ROWS = 40
_HEAD, _TAIL = 6, 2  # the entries shown of a long parameter, in a table with more rows than that


@dataclass(frozen=True)
class Report:
    """The first row of `table` is its header, and the first column names the entries.

    A row may stop short, as one does that stands for entries left out.
    """

    title: str
    notes: Sequence[str]
    table: Sequence[Sequence[str]]
    problems: Sequence[Problem]

    def text(self) -> str:
        lines = [self.title, *map(wrapped, self.notes), "", *map(str.rstrip, aligned(self._rows()))]
        for problem in self.problems:
            lines += ["", wrapped(f"{problem.code}: {problem.message}")]
        return "\n".join(lines)

    def html(self) -> str:
        header, *rows = ([html.escape(cell) for cell in row] for row in self._rows())
        heading = [f"<strong>{html.escape(self.title)}</strong>", *map(html.escape, self.notes)]
        parts = [f"<p>{'<br>'.join(heading)}</p>", "<table>"]
        parts.append(f"<thead><tr>{_cells('th', header, 'right')}</tr></thead><tbody>")
        for label, *cells in rows:
            parts.append(f"<tr>{_cells('th', [label], 'left')}{_cells('td', cells, 'right')}</tr>")
        parts.append("</tbody></table>")
        for problem in self.problems:
            parts.append(
                '<p style="border-left: 4px solid #d55e00; padding-left: 0.6em">'
                f"<strong>{html.escape(problem.code)}</strong>: {html.escape(problem.message)}</p>"
            )
        # The classes keep MathJax from reading a dollar sign in a name as a formula.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def _rows(self) -> list[list[str]]:
        return [[*row, *[""] * (len(self.table[0]) - len(row))] for row in self.table]


class Reported(abc.ABC):
    """A result that prints its `Report`."""

    @abc.abstractmethod
    def _report(self) -> Report: ...

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


def abridged(rows: Mapping[str, Sequence[int]]) -> list[int | str]:
    """Which of each parameter's rows to show. A string is a label for those that are left out."""
    is_long = sum(map(len, rows.values())) > _MOST_ROWS
    shown: list[int | str] = []
    for own in rows.values():
        hidden = len(own) - _HEAD - _TAIL
        if is_long and hidden > 2:
            shown += [*own[:_HEAD], f"... {hidden:,} more", *own[-_TAIL:]]
        else:
            shown += own
    return shown


def counted(number: float, noun: str) -> str:
    return f"{number:,.12g} {noun}{'' if number == 1 else 's'}"


def observations(nobs: float, n_omitted: int) -> str:
    return counted(nobs, "observation") + omitted(n_omitted)


def omitted(rows: int) -> str:
    return f" ({counted(rows, 'incomplete row')} omitted)" if rows else ""


def _cells(tag: str, cells: Sequence[str], side: str) -> str:
    return "".join(f'<{tag} style="text-align: {side}">{cell}</{tag}>' for cell in cells)
