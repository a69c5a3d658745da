"""Multipole sums as launches of ``kernels/reductions/multipole.cu``."""

from __future__ import annotations

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.cuda.launch import WARP, launch
from gpuclust._engine.device.cuda.pacing import paced_launches
from gpuclust._engine.device.indexing import ceil_div
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.expansions import Boxes, Points, Series

FILE = "reductions/multipole.cu"
BOXES_PER_ROW = 500
"""Pacing assumes that a row takes this many expansions. It is a guess, and the clock corrects it."""


def expand(backend: Backend, points: Points, series: Series, boxes: Boxes) -> None:
    """Fills the boxes."""
    dtype = points.coordinates.dtype
    n_nodes = len(boxes.radii)
    n_moments = n_nodes * series.n_terms
    launch(FILE, "enclose", n_nodes * WARP, points, series, boxes, n_nodes, T=dtype)
    work = (boxes.end - boxes.begin) * n_nodes.bit_length() * series.n_terms * series.degree
    for first, end in paced_launches(backend, "add_moments", n_moments, work, slow=True):
        launch(FILE, "add_moments", (end - first) * WARP, points, series, boxes, first, end, T=dtype)
    launch(FILE, "set_coefficients", n_moments, series, boxes, n_moments, T=dtype)


def evaluate(backend: Backend, points: Points, series: Series, boxes: Boxes) -> Array:
    """Returns each point's sum of weighted distances to the group."""
    dtype = points.coordinates.dtype
    sums = backend.np.empty(points.n_points)
    work = points.n_points * min(BOXES_PER_ROW, len(boxes.radii)) * series.n_terms
    for first, end in paced_launches(backend, "evaluate", ceil_div(points.n_points, WARP), work, slow=True):
        end_row = min(end * WARP, points.n_points)
        launch(FILE, "evaluate", (end - first) * WARP, points, series, boxes, first * WARP, end_row, sums, T=dtype)
    return sums
