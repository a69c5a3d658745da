// Lays rows out as the sweeps load them. A thread owns one packed value. Settings: COORDINATE.
#include "common/base.cuh"

// packed[group][feature][lane][r] is from row lane + 32 r of the group. A short group repeats its last row.
KERNEL pack_rows(const COORDINATE* data, int n, int d, const int* bounds, int per_lane, int64 count,
                 COORDINATE* packed) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int place = i % (WARP * per_lane);
  const int64 line = i / (WARP * per_lane), group = line / d;
  const int row = min(bounds[group] + place / per_lane + place % per_lane * WARP, min(bounds[group + 1], n) - 1);
  packed[i] = data[int64(row) * d + line % d];
}

// packed[block][feature][c] is from row block * step + c. The last block repeats the last row.
KERNEL pack_columns(const COORDINATE* data, int n, int d, int step, int64 count,
                    COORDINATE* packed) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int64 line = i / step;
  packed[i] = data[min(line / d * step + i % step, n - 1LL) * d + line % d];
}
