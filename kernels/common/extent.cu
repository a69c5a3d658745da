// Finds each column's lowest and highest value and its smallest non-zero magnitude, as sortable float64 patterns.
// Minima are stored inverted, so that all three start from zero and only rise. A NaN sorts outside the infinities.
// A thread owns every `threads_per_column`-th row of one column.
#include "common/base.cuh"

// Most threads find that they have nothing to add, and a read costs less than an atomic.
INLINE void raise_to(uint64* top, uint64 value) {
  if (value > *(volatile uint64*)top) atomicMax(top, value);
}

KERNEL extent(const T* data, int64 n, int d, int64 threads_per_column, uint64* patterns) {
  const int64 i = thread_index();
  const int64 n_threads = threads_per_column * d;
  if (i >= n_threads) return;
  uint64 low = 0;
  uint64 high = 0;
  uint64 tiny = ~sortable(double(infinity()));
  _Pragma("unroll 4") for (int64 at = i; at < n * d; at += n_threads) {
    const double value = data[at];
    low = max(low, ~sortable(value));
    high = max(high, sortable(value));
    if (value != 0) tiny = max(tiny, ~sortable(fabs(value)));
  }
  const int column = i % d;
  raise_to(patterns + column, low);
  raise_to(patterns + d + column, high);
  raise_to(patterns + 2 * d + column, tiny);
}
