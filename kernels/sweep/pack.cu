// Lays rows and columns out as the sweeps load them. A thread owns one packed value. Macros: COORDINATE.
#include "common/base.cuh"

struct Packing {
  const COORDINATE* data;
  int n;
  int size;  // of a group of rows, or of a tile of columns
  int64 n_values;
  COORDINATE* packed;
};

// packed[group][feature][lane][r] is from row lane + 32 r of the group. A short group repeats its last row.
INLINE void pack_row_value(const Packing& rows, int d, const int* bounds, int64 i) {
  const int rows_per_lane = rows.size / WARP;
  const int64 group = i / rows.size / d;
  const int feature = i / rows.size % d;
  const int place = i % rows.size;
  const int lane = place / rows_per_lane;
  const int r = place % rows_per_lane;
  const int last_row = min(bounds[group + 1], rows.n) - 1;
  rows.packed[i] = rows.data[int64(min(bounds[group] + lane + WARP * r, last_row)) * d + feature];
}

// packed[tile][feature][c] is from row tile * size + c. The last tile repeats the last row.
INLINE void pack_column_value(const Packing& columns, int d, int64 i) {
  const int64 tile = i / columns.size / d;
  const int feature = i / columns.size % d;
  columns.packed[i] = columns.data[min(tile * columns.size + i % columns.size, columns.n - 1LL) * d + feature];
}

KERNEL pack(Packing rows, Packing columns, int d, const int* row_bounds) {
  const int64 i = thread_index();
  if (i < rows.n_values)
    pack_row_value(rows, d, row_bounds, i);
  else if (i - rows.n_values < columns.n_values)
    pack_column_value(columns, d, i - rows.n_values);
}
