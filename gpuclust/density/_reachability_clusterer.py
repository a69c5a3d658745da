"""What OPTICS and HDBSCAN share: whole weights stand for repeated rows, and other rows are attached after the fit."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._input import Arrays, Source, on_host
from gpuclust._input.weighted_rows import WeightedRows
from gpuclust._space import Space
from gpuclust.density._attachment import Attachment, Reach, attach
from gpuclust.density._neighbor_clusterer import NeighborClusterer


def take_or(values: np.ndarray, indices: np.ndarray, missing: float) -> np.ndarray:
    """Returns the values at the indices, and ``missing`` where an index is -1."""
    return np.append(values, missing).take(indices)


class ReachabilityClusterer(NeighborClusterer):
    """Only the rows of positive weight are fitted and kept. An ``Attachment`` numbers them from 0."""

    _kept: np.ndarray | None
    """The indices of those rows, or None if they are all of them."""
    _placed: dict[str, np.ndarray] | None
    """The fields of the attachment of every row of the fit, or None likewise."""

    def _reach(self) -> Reach:
        """Returns the rule by which the fitted rows reach a new one."""
        raise NotImplementedError

    def _read_weighted(self, arrays: Arrays, X: Any, sample_weight: Any) -> tuple[Source, WeightedRows]:
        source = self._read(arrays, X)
        weights = source.fit_weights(sample_weight, whole=True)
        if source.bad_rows is not None:
            is_finite = arrays.asarray((source.bad_rows == 0).astype(np.float64))
            weights = is_finite if weights is None else weights * is_finite
            if not bool(arrays.xp.any(weights > 0)):
                raise ValueError("Every row of X that has a weight holds NaN or inf.")
        return source, WeightedRows.of(arrays, len(source), weights)

    def _keep(self, X: Any, source: Source, weighted: WeightedRows, rule: Reach) -> None:
        """Keeps what new rows are measured against, and attaches the rows of weight 0 as if they were new."""
        self._remember(X, source, weighted.kept)
        self._kept = on_host(weighted.kept)
        self._placed = None
        if self._kept is None:
            return
        every_row = source.space()
        dropped = weighted.dropped()
        placed = Attachment.unreached(weighted.n_rows)
        placed.put(self._kept, Attachment.of_fitted(weighted.n_kept))
        placed.put(on_host(dropped), attach(every_row.take(dropped), every_row.take(weighted.kept), rule))
        self._placed = _without_bad_rows(placed, source)._asdict()

    def _own_attachment(self, n_kept: int) -> Attachment:
        return Attachment.of_fitted(n_kept) if self._placed is None else Attachment(**self._placed)

    def _of_kept(self, values: Any) -> np.ndarray:
        """Returns on the host the entries of the kept rows, from an array with one for each row of the fit."""
        return on_host(values) if self._kept is None else on_host(values).take(self._kept)

    def _attach_new(self, source: Source) -> tuple[Space, Space, Attachment]:
        """Returns the spaces of the new and of the kept rows, and how the first hang on the second."""
        rows, fitted = source.spaces()
        assert fitted is not None
        if self._rows is None and self._kept is not None:  # Precomputed distances have a column for every row.
            fitted = fitted.take(source.arrays.asarray(self._kept))
        return rows, fitted, _without_bad_rows(attach(rows, fitted, self._reach()), source)

    def _migrate(self, format: int) -> None:
        """Format 1 kept the rows of weight 0, and for each only the nearest other row, whose label it still takes."""
        super()._migrate(format)
        leaders = self.__dict__.pop("_leaders")
        self._placed = None
        if leaders is not None:
            self._placed = Attachment(leaders, leaders, np.where(leaders < 0, np.inf, 0))._asdict()
            self._rows = None if self._rows is None else self._rows[self._kept]


def _without_bad_rows(attachment: Attachment, source: Source) -> Attachment:
    """Rows with NaN or inf were measured as stand-ins, so nothing reaches them."""
    if source.bad_rows is not None:
        bad = np.flatnonzero(source.bad_rows)
        attachment.put(bad, Attachment.unreached(len(bad)))
    return attachment
