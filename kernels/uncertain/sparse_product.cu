// A sparse matrix times one whose rows are in a dense table or in sorted lists. A warp owns C * WARP columns of one
// row. Warps take the rows in turn before the next columns, so that their strip of the table stays in the cache.
#include "common/base.cuh"
#pragma from gpuclust._engine.uncertain.cuda import PRODUCT_COLUMNS

constexpr int C = PRODUCT_COLUMNS;

struct SparseRows {
  const int64* bounds;
  const int* keys;
  const T* values;
};

struct SparseProduct {
  int64 first_row, n_rows;
  const T* table;
  int n_slots;
  int64 stride, n_columns;
  T* out;
};

// The place of the first key that is at least `column` in a list, or else that of its last key.
INLINE int64 search(const SparseRows& lists, int list, int64 column) {
  int64 low = lists.bounds[list];
  int64 high = lists.bounds[list + 1] - 1;
  while (low < high) {
    const int64 middle = (low + high) / 2;
    if (lists.keys[middle] < column) low = middle + 1;
    else high = middle;
  }
  return low;
}

// `lists` has no arrays if every key is in the table.
KERNEL sparse_product(SparseRows rows, SparseRows lists, SparseProduct job) {
  const int64 m = job.n_columns;
  const int64 warp = thread_index() / WARP;
  const int64 i = warp % job.n_rows;
  const int64 column = warp / job.n_rows * (C * WARP) + thread_index() % WARP;
  if (column >= m) return;
  const int64 begin = rows.bounds[job.first_row + i];
  const int64 end = rows.bounds[job.first_row + i + 1];
  T total[C] = {};
  _Pragma("unroll 4") for (int64 entry = begin; entry < end; ++entry) {
    const int key = rows.keys[entry];
    if (!lists.bounds || key < job.n_slots)
      EACH (c, C) total[c] = fma(job.table[key * job.stride + column + c * WARP], rows.values[entry], total[c]);
  }
  for (int64 entry = begin; lists.bounds && entry < end; ++entry) {
    const int list = rows.keys[entry] - job.n_slots;
    if (list < 0) continue;
    EACH (c, C) {
      const int64 place = search(lists, list, column + c * WARP);
      if (lists.keys[place] == column + c * WARP) total[c] = fma(lists.values[place], rows.values[entry], total[c]);
    }
  }
  EACH (c, C)
    if (column + c * WARP < m) job.out[i * m + column + c * WARP] = total[c];
}
