// One level of the k-d order: choose an axis for each cell of `size` rows, then key the rows for one sort.
// The order only steers pruning, so the keys may be coarse. Settings: KEY, an unsigned type.
#include "common/base.cuh"

constexpr int PROBES = 32;

// A thread owns one feature of one cell, and bids its spread; the low word of the winning bid is the axis.
KERNEL bid_axes(const T* data, int n, int d, const int* order, int size, int64 count, uint64* bids) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int cell = i / d, k = i % d, begin = cell * size, rows = min(size, n - begin);
  T values[PROBES], mean = 0, spread = 0;
  EACH (p, PROBES) values[p] = data[int64(order[begin + int(int64(p) * rows / PROBES)]) * d + k];
  EACH (p, PROBES) mean += values[p] / PROBES;
  EACH (p, PROBES) spread += (values[p] - mean) * (values[p] - mean);
  atomicMax(bids + cell, bits_of(spread) >> (8 * sizeof(T) - 32) << 32 | unsigned(k));
}

// A thread owns one row. Its key is its cell, then the leading bits of its offset from a row of the cell, which
// resolve best near that row and do not suffer from outliers.
KERNEL key_rows(const T* data, int n, int d, const int* order, int size, const uint64* bids,
                int cell_bits, KEY* keys) {
  const int64 i = thread_index();
  if (i >= n) return;
  const int cell = i / size, begin = cell * size, axis = int(unsigned(bids[cell]));
  const T anchor = data[int64(order[begin + min(size, n - begin) / 2]) * d + axis];
  const uint64 offset = uint64(sortable(float(data[int64(order[i]) * d + axis] - anchor))) << 32;
  keys[i] = KEY((uint64(cell) << (64 - cell_bits) | offset >> cell_bits) >> (64 - 8 * sizeof(KEY)));
}
