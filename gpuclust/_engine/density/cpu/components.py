"""The ``Components`` reducer and its disjoint sets without locks, as in ``kernels/density/sets.cuh``."""

from __future__ import annotations

from typing import Any

from numba import types

from gpuclust._engine.density.reducers import Components
from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import LANES, bits, intrinsic, load, lowest_bit, select, store
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.cpu.reducer import Scratch, Task, doubts, prepare, take, wants


@intrinsic
def _read(_: Any, pointer: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load_atomic(builder.gep(args[0], [args[1]]), "monotonic", 4)

    return types.int32(pointer, types.intp), emit


@intrinsic
def _write(_: Any, pointer: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store_atomic(args[2], builder.gep(args[0], [args[1]]), "monotonic", 4)

    return types.none(pointer, types.intp, types.int32), emit


@intrinsic
def _replace(_: Any, pointer: Any, offset: Any, old: Any, new: Any) -> Any:
    """Compare and swap: whether the entry still held ``old``."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(builder.gep(args[0], [args[1]]), *args[2:], "monotonic"), 1)

    return types.boolean(pointer, types.intp, types.int32, types.int32), emit


@inline
def root_of(parents: Any, item: int) -> int:
    above = _read(parents, item)
    while above != item:
        higher = _read(parents, above)
        if higher != above:
            _write(parents, item, higher)
        item, above = above, higher
    return above


@inline
def unite(parents: Any, keys: Any, a: int, b: int) -> int:
    while True:
        a, b = root_of(parents, a), root_of(parents, b)
        if keys[b] < keys[a]:
            a, b = b, a
        if a == b or _replace(parents, b, b, a):
            return a


@kernel
def find_roots(parents: Any, begin: int, end: int, roots: Any) -> None:
    for item in range(begin, end):
        root = _read(parents, item)
        if root >= 0:
            root = root_of(parents, root)
            _write(parents, item, root)
        roots[2 * item] = NO_KEY if root < 0 else root
        roots[2 * item + 1] = root


@inline
def _join(self: Components, scratch: Scratch, lanes: Any, root: int) -> None:
    """Unites the sets of these lanes' rows with that of ``root``, each set once."""
    mine = load(scratch.keys, 0)
    while bits(lanes & (mine != root)):
        member = scratch.keys[lowest_bit(bits(lanes & (mine != root)))]
        merged = unite(self.parents, self.keys, member, root)
        mine = select((mine == member) | (mine == root), merged, mine)
        root = merged
        store(scratch.keys, 0, mine)


@prepare.of(Components)
def prepare_components(self: Components, task: Task, scratch: Scratch) -> None:
    """``scratch.keys`` holds for each row a member of its set that was the root when last seen, or -1."""
    for lane in range(LANES):
        above = _read(self.parents, task.first_row + lane) if task.first_row + lane < task.end_row else -1
        scratch.keys[lane] = -1 if above < 0 else root_of(self.parents, above)


@wants.of(Components)
def wants_components(self: Components, scratch: Scratch, row: int, node: int, near: Any) -> Any:
    low, high = self.root_ranges[4 * node], self.root_ranges[4 * node + 3]  # A box without members has low > high.
    mine = load(scratch.keys, 0)
    wanted = (near <= (self.radius if low <= high else -1.0)) & (mine >= 0)
    return wanted & (mine != root_of(self.parents, low)) if low == high and bits(wanted) else wanted


@take.of(Components)
def take_components(self: Components, plan: Any, task: Task, scratch: Scratch, row: int, begin: int, end: int) -> None:
    members = load(scratch.keys, 0) >= 0
    for j in range(begin, end):
        above = _read(self.parents, j)
        edges = members & (load(scratch.tile, (j - begin) * LANES) <= self.radius) & (load(scratch.keys, 0) != above)
        if (bits(edges) != 0) & (above >= 0):
            _join(self, scratch, edges, root_of(self.parents, above))


@doubts.of(Components)
def doubts_components(self: Components, task: Task, scratch: Scratch, row: int, j: int, low: Any, high: Any) -> Any:
    return (low <= self.radius) & (high > self.radius)
