"""Text that is probably not what it seems: one level in two spellings, and numbers or dates stored as text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuclust._input.checks import warn
from gpuclust._input.columns import TEXT, Column

NEARLY_ALL = 0.8
"""The share of a column's cells that must read as numbers or dates for a warning. It is a guess."""
SAMPLED_CELLS = 1000

_INVISIBLE = re.compile(r"[\s\u00ad\u200b-\u200f\u2060\ufeff]")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d{{4}}-\d\d|\d\d?[-./]?{_MONTH}[-/,]?\d{{2,4}}|{_MONTH}\d\d?,?\d{{4}}"
_PATTERNS = {  # They apply to folded text, which has no spaces and no capitals.
    "dates": re.compile(rf"({_DAY})(t?\d\d?:\d\d.*)?"),
    "numbers": re.compile(r"[-+]?[$€£¥]?[-+]?[.,]?\d[\d.,']*(e[-+]?\d+)?[%$€£¥]?"),
}


def folded(level: Any) -> Any:
    """Returns text without its differences of case, spaces and Unicode form. Any other level stays as it is."""
    if not isinstance(level, str):
        return level
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", level).casefold())


def refuse_respelt_levels(column: Column, known: Iterable[Any]) -> None:
    """A new row's level that is a known one in another spelling would silently differ from every fitted row."""
    known = set(known)
    unseen = [level for level in column.levels or () if level not in known]
    spellings = {folded(level): level for level in known} if unseen else {}
    for level in unseen:
        if folded(level) in spellings:
            new, old = _shown(level, spellings[folded(level)])
            raise ValueError(
                f"{column.title} has the level {new}, where the fit had {old}. They differ only in case, spaces or "
                "Unicode form; spell it as the fit did."
            )


def warn_of_two_spellings(title: str, levels: Iterable[Any]) -> None:
    first_spellings: dict[Any, Any] = {}
    for level in levels:
        first = first_spellings.setdefault(folded(level), level)
        if first != level:
            warn(
                f"{title} has the levels {' and '.join(_shown(first, level))}, which differ only in case, spaces or "
                "Unicode form, but count as different. If they mean the same, spell them alike."
            )
            return


def warn_of_measures_as_text(column: Column) -> None:
    """One stray "?" makes a CSV reader keep a whole column as text, in which 30 is as far from 31 as from 90."""
    if column.units != (TEXT,) or column.is_category or column.levels is None:
        return
    codes = column.values[~np.isnan(column.values)]
    sampled = codes[:: -(-len(codes) // SAMPLED_CELLS)]
    cells = [column.levels[int(code)] for code in sampled]
    for kind, pattern in _PATTERNS.items():
        matches = {cell for cell in set(cells) if pattern.fullmatch(folded(cell))}
        others = [cell for cell in cells if cell not in matches]
        if len(matches) > 2 and len(others) <= (1 - NEARLY_ALL) * len(cells):  # Two values measure as they would match.
            example = next(cell for cell in cells if cell in matches)
            exception = f", though not {others[0]!r}" if others else ""
            warn(
                f"{column.title} is text, so its values only count as equal or not, but they look like {kind}, such "
                f"as {example!r}{exception}. Convert the column, or declare it 'nominal' in types=."
            )
            return


def _shown(level: str, other: str) -> tuple[str, str]:
    """Two Unicode forms of one text print alike, so those are shown with escapes."""
    show = ascii if unicodedata.normalize("NFC", level) == unicodedata.normalize("NFC", other) else repr
    return show(level), show(other)
