"""Results that print as a table: as aligned text in a terminal, and as HTML in a notebook."""

from __future__ import annotations

import html
import unicodedata
from typing import Any, NamedTuple

from gpuclust.storage import Stored

MAX_CELL = 40
"""Longer text is cut, so that one long name does not push the other columns off the screen."""


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    alignments: str  # For each column, "<" for left or ">" for right.
    note: str = ""


class Report(Stored):
    """The base of results that print as a table."""

    def _table(self) -> Table:
        raise NotImplementedError

    def __repr__(self) -> str:
        table = self._table()
        rows = [list(map(printable, row)) for row in [table.header, *table.rows]]
        widths = [max(map(_screen_width, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(_padded, row, widths, table.alignments)).rstrip() for row in rows]
        return "\n".join([*lines, table.note] if table.note else lines)

    def _repr_html_(self) -> str:
        table = self._table()

        def line(tag: str, row: list[str]) -> str:
            sides = ("left" if alignment == "<" else "right" for alignment in table.alignments)
            cells = (
                f'<{tag} style="text-align: {side}">{html.escape(printable(text))}</{tag}>'
                for side, text in zip(sides, row, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line("td", row) for row in table.rows)
        note = f"<p>{html.escape(table.note)}</p>" if table.note else ""
        # The classes keep a notebook from reading dollar signs as formulas.
        opening = '<table class="tex2jax_ignore mathjax_ignore">'
        return f"{opening}<thead>{line('th', table.header)}</thead><tbody>{body}</tbody></table>{note}"


def data_frame(columns: dict[str, Any]) -> Any:
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_frame needs pandas. Run: pip install pandas") from error
    return pandas.DataFrame(columns)


def printable(text: str) -> str:
    """Keeps a user's text short and on one line, with its control characters spelled out."""
    text = "".join(repr(letter)[1:-1] if unicodedata.category(letter) == "Cc" else letter for letter in text)
    return text if len(text) <= MAX_CELL else text[: MAX_CELL - 3] + "..."


def _screen_width(text: str) -> int:
    """A terminal gives two places to most Chinese, Japanese and Korean letters, and none to a combining accent."""
    letters = [letter for letter in text if not unicodedata.combining(letter)]
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)


def _padded(text: str, width: int, alignment: str) -> str:
    padding = " " * (width - _screen_width(text))
    return text + padding if alignment == "<" else padding + text
