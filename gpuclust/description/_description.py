"""What ``describe_clusters`` returns, and how it is worded."""

from __future__ import annotations

import dataclasses
import datetime as dt
import math
from typing import Any

import numpy as np

from gpuclust._input.columns import DATES, DURATIONS, INSTANTS, NUMBERS, cells
from gpuclust._report import Report, Table, data_frame

CATEGORY = "category"
GAP = "gap"
"""A trait is the mean of a column, in the units that the column holds, or the share of one of these two."""

MIN_EFFECT = 0.147
"""A smaller effect is negligible by the usual thresholds for Cliff's delta (Romano et al. 2006), and is not listed."""
MAX_PRINTED = 30


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Description(Report):
    """The result of :func:`gpuclust.describe_clusters`. It prints as a table, and its arrays are NumPy's.

    It compares k clusters by m *traits*. A trait is the mean of a column of numbers or dates, the share of one
    category, or the share of gaps in a column.

    Attributes
    ----------
    clusters : list
        The label of each cluster. The noise, -1, comes last.
    sizes : array of shape (k,)
        The number of rows in each, or their total weight.
    columns, levels, kinds : list
        For each trait the name of its column, its category or None, and what it measures: ``"numbers"``,
        ``"dates"``, ``"dates with a time zone"``, ``"durations"``, ``"category"`` or ``"gap"``.
    inside, outside : array of shape (k, m)
        Each trait in each cluster, and among all other rows. Times are in microseconds, and dates count from 1970.
    effects : array of shape (k, m)
        From -1 to 1: the chance that a row of the cluster has a higher value than another row, minus the chance that
        it has a lower one. For a share, that is ``inside - outside``.
    n_columns : int
        How many columns are printed for each cluster.

    Examples
    --------
    >>> from gpuclust import describe_clusters
    >>> description = describe_clusters([[1, "a"], [2, "a"], [8, "a"], [9, "b"]], [0, 0, 1, 1])
    >>> description.levels, description.effects.tolist()
    ([None, 'a', 'b'], [[-1.0, 0.5, -0.5], [1.0, -0.5, 0.5]])
    """

    clusters: list[Any]
    sizes: np.ndarray
    columns: list[Any]
    levels: list[Any]
    kinds: list[str]
    inside: np.ndarray
    outside: np.ndarray
    effects: np.ndarray
    n_columns: int

    def to_frame(self) -> Any:
        """Returns a pandas frame with a row for each cluster and trait, and each cluster's strongest traits first."""
        n_clusters, n_traits = self.effects.shape
        clusters = np.repeat(np.arange(n_clusters), n_traits)
        traits = np.concatenate([self._ranked(cluster) for cluster in range(n_clusters)])
        return data_frame(
            {
                "cluster": [self.clusters[cluster] for cluster in clusters],
                "rows": self.sizes[clusters],
                "column": [self.columns[trait] for trait in traits],
                "kind": [self.kinds[trait] for trait in traits],
                "level": [self.levels[trait] for trait in traits],
                "inside": self._in_units(self.inside)[clusters, traits],
                "outside": self._in_units(self.outside)[clusters, traits],
                "effect": self.effects[clusters, traits],
            }
        )

    def _in_units(self, values: np.ndarray) -> np.ndarray:
        """Turns the microseconds into dates and durations, if there are any."""
        times = [trait for trait, kind in enumerate(self.kinds) if kind in (DATES, INSTANTS, DURATIONS)]
        converted = values.astype(object) if times else values
        for trait in times:
            converted[:, trait] = cells(values[:, trait], self.kinds[trait])
        return converted

    def _largest(self, count: int) -> np.ndarray:
        return np.sort(np.argsort(-self.sizes, kind="stable")[:count])

    def _size_text(self, cluster: int) -> str:
        size = self.sizes[cluster]
        return _number_text(size, 0) if size % 1 else f"{size:,.0f}"

    def _ranked(self, cluster: int) -> np.ndarray:
        """Of two equally strong traits, such as "yes" and "no", the one that the cluster has more of comes first."""
        effects = self.effects[cluster]
        return np.lexsort((-effects, -np.abs(effects).round(9)))

    def _leading(self, cluster: int, count: int) -> list[int]:
        """Returns the strongest trait of each of the cluster's strongest columns."""
        by_column: dict[Any, int] = {}
        for trait in self._ranked(cluster):
            if len(by_column) == count or abs(self.effects[cluster, trait]) < MIN_EFFECT:
                break
            by_column.setdefault(self.columns[trait], trait)
        return list(by_column.values())

    def _cluster_name(self, cluster: int) -> str:
        return "noise" if str(self.clusters[cluster]) in ("-1", "-1.0") else str(self.clusters[cluster])

    def _trait_name(self, trait: int) -> str:
        column = self.columns[trait]
        name = f"feature {column}" if isinstance(column, int) else str(column)
        if self.kinds[trait] == CATEGORY:
            return f"{name} = {self.levels[trait]}"
        return f"{name} is missing" if self.kinds[trait] == GAP else name

    def _value_texts(self, trait: int, values: np.ndarray) -> list[str]:
        """Words values of one trait that stand side by side, with enough digits to tell the extreme ones apart."""
        known = values[np.isfinite(values)]
        spread = float(np.ptp(known)) if len(known) else 0.0
        return [_value_text(value, self.kinds[trait], spread) if math.isfinite(value) else "-" for value in values]

    def _table(self) -> Table:
        shown = self._largest(MAX_PRINTED)
        rows = []
        for cluster in shown:
            share = self.sizes[cluster] / self.sizes.sum()
            heading = [self._cluster_name(cluster), self._size_text(cluster), f"{share:.0%}"]
            findings = [self._finding(cluster, trait) for trait in self._leading(cluster, self.n_columns)]
            for finding in findings or [["(nothing stands out)", "", "", ""]]:
                rows.append(heading + finding)
                heading = ["", "", ""]
        note = ""
        if len(shown) < len(self.sizes):
            note = f"These are the {len(shown)} largest of {len(self.sizes):,} clusters; to_frame() lists all."
        return Table(["cluster", "rows", "share", "trait", "inside", "outside", "effect"], rows, ">>><>>>", note)

    def _finding(self, cluster: int, trait: int) -> list[str]:
        values = np.array([self.inside[cluster, trait], self.outside[cluster, trait]])
        return [self._trait_name(trait), *self._value_texts(trait, values), f"{self.effects[cluster, trait]:+.2f}"]


def _value_text(value: float, kind: str, spread: float) -> str:
    if kind in (CATEGORY, GAP):
        return f"{value:.0%}"
    if kind == NUMBERS:
        return _number_text(value, spread)
    (time,) = cells(np.array([value]), kind)
    if kind == DURATIONS:
        return _duration_text(time)
    is_within_days = 0 < dt.timedelta(microseconds=spread).total_seconds() < 3 * 86_400
    return f"{time:%Y-%m-%d %H:%M}" if is_within_days else f"{time:%Y-%m-%d}"


def _number_text(value: float, spread: float) -> str:
    """Shows three digits, or more if the spread would otherwise have fewer than two."""
    if value == 0:
        return "0"
    exponent = math.floor(math.log10(abs(value)))
    decimals = 2 - exponent
    if spread > abs(value) * 1e-12:
        decimals = max(decimals, 1 - math.floor(math.log10(spread)))
    return f"{value:,.{max(decimals, 0)}f}" if -5 < exponent < 12 else f"{value:.{decimals + exponent}e}"


def _duration_text(duration: dt.timedelta) -> str:
    seconds = duration.total_seconds()
    for unit, length in {"days": 86_400, "h": 3_600, "min": 60}.items():
        if abs(seconds) >= 2 * length:
            return f"{_number_text(seconds / length, 0)} {unit}"
    return f"{_number_text(seconds, 0)} s"
