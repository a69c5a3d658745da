// Per column the lowest and highest value and the smallest non-zero magnitude, as sortable float64 patterns.
// Minima are stored inverted, so that all three start from zero. A NaN sorts outside the infinities.
// A thread owns every `lanes`-th row of one column.
#include "common/base.cuh"

INLINE void raise_to(uint64* top, uint64 value) {
  if (value > *(volatile uint64*)top) atomicMax(top, value);
}

KERNEL extent(const T* data, int64 n, int d, int64 lanes, uint64* patterns) {
  const int64 i = thread_index();
  if (i >= lanes * d) return;
  uint64 low = 0, high = 0, tiny = ~sortable(double(infinity()));
  _Pragma("unroll 4") for (int64 at = i; at < n * d; at += lanes * d) {
    const double value = data[at];
    low = max(low, ~sortable(value)), high = max(high, sortable(value));
    if (value != 0) tiny = max(tiny, ~sortable(fabs(value)));
  }
  raise_to(patterns + i % d, low);
  raise_to(patterns + d + i % d, high);
  raise_to(patterns + 2 * d + i % d, tiny);
}
