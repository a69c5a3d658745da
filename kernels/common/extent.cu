// Finds each column's lowest and highest value and its smallest non-zero magnitude, as sortable float64 patterns.
// Minima are stored inverted, so that all three start from zero and only rise. A NaN sorts outside the infinities.
// A thread owns every `threads_per_column`-th row of one column. A block merges what its threads found, because with
// few columns, tens of thousands of atomics would otherwise queue for the same few addresses. Macros: THREADS.
#include "common/base.cuh"

struct Patterns {
  uint64 low;
  uint64 high;
  uint64 tiny;

  INLINE void merge(const Patterns& other) {
    low = max(low, other.low);
    high = max(high, other.high);
    tiny = max(tiny, other.tiny);
  }
};

KERNEL extent(const T* data, int64 n, int d, int64 threads_per_column, uint64* patterns) {
  const int64 i = thread_index();
  const int64 n_threads = threads_per_column * d;
  Patterns found{0, 0, ~sortable(double(infinity()))};
  if (i < n_threads)
    _Pragma("unroll 4") for (int64 at = i; at < n * d; at += n_threads) {
      const double value = data[at];
      found.merge({~sortable(value), sortable(value), value != 0 ? ~sortable(fabs(value)) : 0});
    }

  __shared__ Patterns of_thread[THREADS];
  of_thread[threadIdx.x] = found;
  __syncthreads();
  if (threadIdx.x >= d) return;
  for (int64 other = threadIdx.x + d; other < THREADS; other += d) found.merge(of_thread[other]);
  const int column = i % d;
  atomicMax(patterns + column, found.low);
  atomicMax(patterns + d + column, found.high);
  atomicMax(patterns + 2 * d + column, found.tiny);
}
