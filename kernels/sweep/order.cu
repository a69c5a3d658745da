// One level of the k-d order. An axis is chosen for each cell of `cell_size` rows, and the rows get keys for one sort.
// The order only steers pruning, so the keys may be coarse. Macros: KEY, an unsigned type.
#include "common/base.cuh"

constexpr int PROBES = 32;  // the rows of a cell from which its spread is estimated

// A thread owns one feature of one cell. It bids its spread in the high word, and the feature in the low word.
KERNEL bid_axes(const T* data, int n, int d, const int* order, int cell_size, int64 count, uint64* bids) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int cell = i / d;
  const int feature = i % d;
  const int begin = cell * cell_size;
  const int n_rows = min(cell_size, n - begin);
  T values[PROBES];
  EACH (p, PROBES) values[p] = data[int64(order[begin + int(int64(p) * n_rows / PROBES)]) * d + feature];
  T mean = 0;
  EACH (p, PROBES) mean += values[p] / PROBES;
  T spread = 0;
  EACH (p, PROBES) spread += (values[p] - mean) * (values[p] - mean);
  const uint64 leading_bits = bits_of(spread) >> (8 * sizeof(T) - 32);
  atomicMax(bids + cell, leading_bits << 32 | unsigned(feature));
}

// A thread owns one row. Its key is its cell, and then the leading bits of its offset from a row of that cell.
// Such offsets are finest near that row, and outliers do not coarsen them.
KERNEL key_rows(const T* data, int n, int d, const int* order, int cell_size, const uint64* bids, int cell_bits,
                KEY* keys) {
  const int64 i = thread_index();
  if (i >= n) return;
  const int cell = i / cell_size;
  const int begin = cell * cell_size;
  const int axis = int(unsigned(bids[cell]));
  const T anchor = data[int64(order[begin + min(cell_size, n - begin) / 2]) * d + axis];
  const uint64 offset = uint64(sortable(float(data[int64(order[i]) * d + axis] - anchor))) << 32;
  const uint64 key = uint64(cell) << (64 - cell_bits) | offset >> cell_bits;
  keys[i] = KEY(key >> (64 - 8 * sizeof(KEY)));
}
