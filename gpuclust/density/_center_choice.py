"""How many centres density peaks takes: a given count, those above two thresholds, or an automatic count."""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuclust._input import Arrays, check_integer, check_number
from gpuclust.density._density_peaks import count_from_gamma, count_limit, rank_by_gamma


class CenterChoice(NamedTuple):
    """If all fields are None, the count is automatic."""

    n_clusters: int | None
    min_rho: float | None
    min_delta: float | None

    @classmethod
    def checked(cls, n_clusters: Any, min_rho: Any, min_delta: Any, n_rows: int) -> CenterChoice:
        if n_clusters is None:
            min_rho = None if min_rho is None else check_number("min_rho", min_rho)
            min_delta = None if min_delta is None else check_number("min_delta", min_delta)
            return cls(None, min_rho, min_delta)
        if min_rho is not None or min_delta is not None:
            raise ValueError("Give either n_clusters or the thresholds min_rho and min_delta, not both.")
        return cls(check_integer("n_clusters", n_clusters, 1, n_rows, f"n_samples={n_rows}"), None, None)

    @property
    def has_thresholds(self) -> bool:
        return self.min_rho is not None or self.min_delta is not None

    def by_gamma(self, arrays: Arrays, rho: Any, delta: Any, gamma: Any, kept: Any, total_weight: int) -> Any:
        """Returns the centres by rank. ``kept`` lists the rows that may be one, or is None for all."""
        if self.n_clusters is not None:
            return rank_by_gamma(arrays, rho, gamma, kept, self.n_clusters)
        if self.has_thresholds:
            rows = self._above_thresholds(arrays, rho, delta, kept)
            return rank_by_gamma(arrays, rho, gamma, rows, rows.shape[0])
        ranked = rank_by_gamma(arrays, rho, gamma, kept, count_limit(total_weight) + 1)
        return ranked[: count_from_gamma(arrays.to_host(arrays.take(gamma, ranked)), total_weight)]

    def _above_thresholds(self, arrays: Arrays, rho: Any, delta: Any, kept: Any) -> Any:
        xp = arrays.xp
        rows = arrays.arange(0, rho.shape[0]) if kept is None else kept
        for values, threshold in ((rho, self.min_rho), (delta, self.min_delta)):
            if threshold is not None:
                rows = rows[xp.astype(arrays.take(values, rows), xp.float64) > threshold]
        if rows.shape[0] == 0:
            raise ValueError(
                f"No row lies above min_rho={self.min_rho} and min_delta={self.min_delta}. The highest rho is "
                f"{float(xp.max(rho)):g}, and the highest delta {float(xp.max(delta)):g}."
            )
        return rows
