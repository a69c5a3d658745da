// Lays rows out as the sweeps load them. A thread owns one packed value. Macros: COORDINATE.
#include "common/base.cuh"

// packed[group][feature][lane][r] is from row lane + 32 r of the group. A short group repeats its last row.
KERNEL pack_rows(const COORDINATE* data, int n, int d, const int* bounds, int rows_per_lane, int64 count,
                 COORDINATE* packed) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int group_size = WARP * rows_per_lane;
  const int64 group = i / group_size / d;
  const int feature = i / group_size % d;
  const int place = i % group_size;
  const int lane = place / rows_per_lane;
  const int r = place % rows_per_lane;
  const int last_row = min(bounds[group + 1], n) - 1;
  packed[i] = data[int64(min(bounds[group] + lane + WARP * r, last_row)) * d + feature];
}

// packed[tile][feature][c] is from row tile * step + c. The last tile repeats the last row.
KERNEL pack_columns(const COORDINATE* data, int n, int d, int step, int64 count, COORDINATE* packed) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int64 tile = i / step / d;
  const int feature = i / step % d;
  packed[i] = data[min(tile * step + i % step, n - 1LL) * d + feature];
}
