"""Turns rows into the layout ``[feature][lane]``, in which the CPU measures a vector of them at once."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types

from gpuclust._engine.device.cpu.jit import inline, kernel
from gpuclust._engine.device.cpu.lanes import LANES, intrinsic, lane_numbers, minimum, prefetch
from gpuclust._engine.device.cpu.memory import aligned
from gpuclust._engine.device.cpu.threads import in_ranges
from gpuclust._engine.device.structs import Array

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _transposer(side: int) -> Any:
    """Copies ``side`` features of the rows in the lanes, through squares that are transposed in registers."""
    square = ir.VectorType(_I32, side)

    def trade(builder: Any, lines: list[Any], bit: int) -> list[Any]:
        """Swaps one bit between the number of a line and the place in it."""
        picks = [[(place & ~bit | own) + side * bool(place & bit) for place in range(side)] for own in (0, bit)]
        first, second = (ir.Constant(square, pick) for pick in picks)
        return [
            builder.shuffle_vector(lines[i & ~bit], lines[i | bit], second if i & bit else first) for i in range(side)
        ]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data, d, rows, feature, packed, at = args
        kind = ir.VectorType(context.get_value_type(signature.args[0].dtype), side)

        def address(pointer: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(pointer, [offset]), kind.as_pointer())

        for lane in range(0, LANES, side):
            numbers = (builder.sext(builder.extract_element(rows, _I32(lane + i)), _I64) for i in range(side))
            lines = [builder.load(address(data, builder.add(builder.mul(row, d), feature)), align=1) for row in numbers]
            for step in range(side.bit_length() - 1):
                lines = trade(builder, lines, 1 << step)
            for i, line in enumerate(lines):
                builder.store(line, address(packed, builder.add(at, _I64(i * LANES + lane))), align=1)

    @intrinsic
    def transpose(_: Any, data: Any, d: Any, rows: Any, feature: Any, packed: Any, at: Any) -> Any:
        return types.none(data, types.intp, rows, types.intp, packed, types.intp), emit

    return transpose


_transpose_eight = _transposer(8)
_transpose_one = _transposer(1)


@inline
def pack_vector(data: Any, d: int, rows: Any, ahead: int, packed: Any, at: int) -> None:
    """Packs the rows whose numbers are in the int32 lanes ``rows``, and fetches those from row ``ahead`` on."""
    if d < 8:
        for feature in range(d):
            _transpose_one(data, d, rows, feature, packed, at + feature * LANES)
        return
    for first in range(0, d, 8):
        for part in range(0, 8 * LANES, 8):
            prefetch(data, ahead * d + first * LANES + part)
        feature = min(first, d - 8)
        _transpose_eight(data, d, rows, feature, packed, at + feature * LANES)


def pack_rows(rows: Array, row_bounds: Array, size: int) -> Array:
    """Returns all rows packed, in groups of ``size`` places."""
    n, d = rows.shape
    n_groups = len(row_bounds) - 1
    packed = aligned(n_groups * size * d, rows.dtype)

    def part(begin: int, end: int) -> None:
        _pack(rows, n, d, row_bounds[begin:], end - begin, size, packed[begin * size * d :])

    in_ranges(part, n_groups, size * d)
    return packed


@kernel
def _pack(data: Any, n: int, d: int, bounds: Any, n_groups: int, group_size: int, packed: Any) -> None:
    """``packed[group][row / LANES][feature][lane]``. A short vector repeats the group's last row."""
    for group in range(n_groups):
        first = bounds[group]
        end = min(bounds[group + 1], n)
        for row in range(first, end, LANES):
            rows = minimum(lane_numbers() + row, end - 1)
            pack_vector(data, d, rows, row + LANES, packed, (group * group_size + row - first) * d)
