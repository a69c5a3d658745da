"""Multipole sums on the CPU, as in ``kernels/reductions/multipole.cu``. ``expansions.py`` has the mathematics."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.cpu.jit import inline, kernel, marshal
from gpuclust._engine.device.cpu.lanes import (
    LANES,
    bits,
    fma,
    lane_numbers,
    load,
    lowest,
    maximum,
    narrow,
    select,
    splat,
    sqrt,
    store,
    total,
    widen,
)
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.structs import Array
from gpuclust._engine.reductions.expansions import MAX_RATIO, Boxes, Points, Series

PIECE = 2**13
"""One call handles about this many points. It is whole vectors, so the threads cannot change which rows go together."""


def expand(backend: Backend, points: Points, series: Series, boxes: Boxes) -> None:
    """Fills the boxes."""
    structs = [marshal(struct, points.coordinates.dtype) for struct in (points, series, boxes)]
    n_nodes = len(boxes.radii)
    cuts = [1]
    while cuts[-1] < n_nodes:
        node_size = boxes.tree_size >> (cuts[-1].bit_length() - 1)
        cuts.append(min(cuts[-1] + max(PIECE // node_size, 1), n_nodes))
    if boxes.tree_size <= PIECE:
        cuts = [1, n_nodes]
    backend.map(lambda nodes: _expand(*structs, *nodes, aligned(series.n_terms * LANES, np.float64)), pairwise(cuts))


def evaluate(backend: Backend, points: Points, series: Series, boxes: Boxes) -> Array:
    """Returns each point's sum of weighted distances to the group."""
    structs = [marshal(struct, points.coordinates.dtype) for struct in (points, boxes)]
    evaluate_rows = _evaluator(series.degree, series.second_degree, series.third_degree, series.n_terms)
    sums = np.empty(points.stride)

    def part(begin: int) -> None:
        evaluate_rows(*structs, begin, min(begin + PIECE, points.n_points), sums)

    _progress.mapped(backend.map, part, range(0, points.n_points, PIECE), "sums")
    return sums


@inline
def _offsets(points: Points, first: int, centres: Any, node: int) -> tuple[Any, Any, Any]:
    """Returns the three coordinates of a vector of points, less those of the node's centre, in float64."""
    return (
        widen(load(points.coordinates, first)) - centres[3 * node],
        widen(load(points.coordinates, points.stride + first)) - centres[3 * node + 1],
        widen(load(points.coordinates, 2 * points.stride + first)) - centres[3 * node + 2],
    )


@inline
def _members(points: Points, first: int, end: int, centres: Any, node: int) -> tuple[Any, Any, Any, Any]:
    """Returns the weights and the offsets of a vector of a node's points. All are 0 from ``end`` on."""
    x, y, z = _offsets(points, first, centres, node)
    inside = lane_numbers() < end - first
    weights = select(inside, load(points.weights, first), 0.0)
    return weights, select(inside, x, 0.0), select(inside, y, 0.0), select(inside, z, 0.0)


@kernel
def _expand(points: Points, series: Series, boxes: Boxes, first_node: int, end_node: int, scratch: Any) -> None:
    size = boxes.tree_size
    for node in range(first_node, end_node):
        while node * size >= 2 * boxes.tree_size:
            size >>= 1
        begin = boxes.begin + node * size - boxes.tree_size
        end = min(begin + size, boxes.end)
        if begin < end:
            _enclose(points, boxes, node, begin, end)
            _add_moments(points, series, boxes, node, begin, end, scratch)
            for term in range(series.n_terms):
                coefficient = 0.0
                for entry in range(series.bounds[term], series.bounds[term + 1]):
                    coefficient += series.factors[entry] * boxes.moments[node * series.n_terms + series.sources[entry]]
                boxes.coefficients[node * series.n_terms + term] = coefficient


@inline
def _enclose(points: Points, boxes: Boxes, node: int, begin: int, end: int) -> None:
    """Sets the node's centre and radius. The mean is taken about a member, so that equal points get a radius of 0."""
    centres = boxes.centres
    for feature in range(3):
        centres[3 * node + feature] = points.coordinates[feature * points.stride + begin]
    weight = along_x = along_y = along_z = largest = splat(centres, 0)
    for first in range(begin, end, LANES):
        w, x, y, z = _members(points, first, end, centres, node)
        weight = weight + w
        along_x, along_y, along_z = fma(w, x, along_x), fma(w, y, along_y), fma(w, z, along_z)
    if total(weight) > 0:
        centres[3 * node] += total(along_x) / total(weight)
        centres[3 * node + 1] += total(along_y) / total(weight)
        centres[3 * node + 2] += total(along_z) / total(weight)
    for first in range(begin, end, LANES):
        _, x, y, z = _members(points, first, end, centres, node)
        largest = maximum(largest, fma(x, x, fma(y, y, z * z)))
    boxes.radii[node] = np.sqrt(-lowest(0.0 - largest))


@inline
def _add_moments(points: Points, series: Series, boxes: Boxes, node: int, begin: int, end: int, scratch: Any) -> None:
    """Sets the node's moments and its reach. ``scratch`` holds a vector of zeros for each term, before and after."""
    radius = boxes.radii[node]
    unit = 1 / radius if radius > 0 else 0.0
    tail = splat(scratch, 0)
    for first in range(begin, end, LANES):
        w, x, y, z = _members(points, first, end, boxes.centres, node)
        x, y, z = x * unit, y * unit, z * unit
        power = w
        for _ in range((series.degree + 1) // 2):
            power = power * fma(x, x, fma(y, y, z * z))
        tail = tail + power
        place = 0
        with_z = w
        for third in range(series.third_degree + 1):
            with_y = with_z
            for second in range(min(series.second_degree, series.degree - third) + 1):
                with_x = with_y
                for _ in range(series.degree - third - second + 1):
                    store(scratch, place, load(scratch, place) + with_x)
                    place += LANES
                    with_x = with_x * x
                with_y = with_y * y
            with_z = with_z * z
    for term in range(series.n_terms):
        boxes.moments[node * series.n_terms + term] = total(load(scratch, term * LANES))
        store(scratch, term * LANES, 0.0)
    weight = boxes.moments[node * series.n_terms]
    in_radii = (total(tail) / weight / boxes.allowance) ** (1 / (series.degree + 1)) if weight > 0 else 0.0
    reach = radius * max(in_radii, 1 / MAX_RATIO)
    boxes.sq_reaches[node] = reach * reach


@cache
def _evaluator(degree: int, second_degree: int, third_degree: int, n_terms: int) -> Callable[..., None]:
    """Returns a kernel in which the shape of the series is constant, so that the compiler unrolls the polynomial."""

    def evaluate_rows(points: Points, boxes: Boxes, begin: int, end: int, sums: Any) -> None:
        _evaluate(points, (degree, second_degree, third_degree, n_terms), boxes, begin, end, sums)

    return kernel(evaluate_rows)


@inline
def _evaluate(points: Points, shape: Any, boxes: Boxes, begin: int, end: int, sums: Any) -> None:
    """A vector of rows walks the tree depth first, and opens a box that has any of them within its reach."""
    for row in range(begin, end, LANES):
        found = splat(sums, 0)
        node = 1
        size = boxes.tree_size
        while node:
            first = boxes.begin + node * size - boxes.tree_size
            if first < boxes.end:
                x, y, z = _offsets(points, row, boxes.centres, node)
                square = fma(x, x, fma(y, y, z * z))
                if not bits(square < boxes.sq_reaches[node]):
                    scale = select(square > 0, boxes.radii[node] / square, 0.0)
                    series_sum = _polynomial(shape, boxes.coefficients, node, x * scale, y * scale, z * scale)
                    found = fma(sqrt(square), widen(series_sum), found)
                elif size <= boxes.leaf_size:
                    found = found + _direct_sum(points, row, first, min(first + size, boxes.end))
                else:
                    node *= 2
                    size >>= 1
                    continue
            while node & 1:
                node >>= 1
                size <<= 1
            node += node > 0
        store(sums, row, found)


@inline
def _polynomial(shape: Any, coefficients: Any, node: int, u: Any, v: Any, w: Any) -> Any:
    """Horner's rule in each feature and in the working precision, from the node's last term to its first."""
    degree, second_degree, third_degree, n_terms = shape
    x, y, z = narrow(coefficients, u), narrow(coefficients, v), narrow(coefficients, w)
    term = (node + 1) * n_terms
    in_z = splat(x, 0)
    for third in range(third_degree, -1, -1):
        in_y = splat(x, 0)
        for second in range(min(second_degree, degree - third), -1, -1):
            term -= 1
            in_x = splat(x, coefficients[term])
            for _ in range(degree - third - second):
                term -= 1
                in_x = fma(in_x, x, coefficients[term])
            in_y = fma(in_y, y, in_x)
        in_z = fma(in_z, z, in_y)
    return in_z


@inline
def _direct_sum(points: Points, row: int, begin: int, end: int) -> Any:
    """A leaf is summed in the working precision, as in a sweep."""
    values = points.coordinates
    stride = points.stride
    x, y, z = load(values, row), load(values, stride + row), load(values, 2 * stride + row)
    found = splat(values, 0)
    for j in range(begin, end):
        dx, dy, dz = x - values[j], y - values[stride + j], z - values[2 * stride + j]
        found = fma(points.weights[j], sqrt(fma(dz, dz, fma(dy, dy, dx * dx))), found)
    return widen(found)
