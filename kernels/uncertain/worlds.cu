// Reachabilities over possible worlds. A thread owns one pair of objects, and keeps their m * m squares in `squares`,
// interleaved with those of the other threads.
#include "common/base.cuh"

struct WorldReach {
  const T* rows;      // [object][draw][feature]
  const T* sq_cores;  // [object][a][b]
  const T* columns;   // [draw][feature][object]
  int64 n_columns;
  int n_draws, d, rank;
  T sq_limit;
  T* out;
};

// The value of the job's rank, found by narrowing the bracket from `low` to `high` around it.
INLINE T ranked(const WorldReach& job, const T* values, int64 stride, T low, T high) {
  const int n_worlds = job.n_draws * job.n_draws;
  int n_below = 0;         // The values below the bracket.
  int n_up_to = n_worlds;  // The values below it or in it.
  while (low < high && low <= job.sq_limit) {
    T pivot = fmin(fma(high - low, (T(job.rank - n_below) - T(0.5)) / T(n_up_to - n_below), low), job.sq_limit);
    if (!(pivot < high)) pivot = low;
    int n_found = 0;
    T below = low, above = high;  // They become the nearest values on both sides of the pivot.
    _Pragma("unroll 8") for (int world = 0; world < n_worlds; ++world) {
      const T value = values[world * stride];
      const bool is_inside = value <= pivot;
      n_found += is_inside;
      below = is_inside ? fmax(below, value) : below;
      above = is_inside ? above : fmin(above, value);
    }
    if (n_found == job.rank) return below;
    if (n_found == job.rank - 1) return above;
    if (n_found > job.rank) {
      high = below;
      n_up_to = n_found;
    } else {
      low = above;
      n_below = n_found;
    }
  }
  return low;
}

// Handles `count` pairs from `first` on. Rank 0 asks for the mean, which needs no work space.
KERNEL world_reaches(WorldReach job, int64 first, int64 count, T* squares) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int m = job.n_draws, d = job.d;
  const int64 row = (first + i) / job.n_columns;
  const int64 column = (first + i) % job.n_columns;
  T low = infinity(), high = 0;
  double total = 0;
  for (int a = 0; a < m; ++a)
    for (int b = 0; b < m; ++b) {
      T square = 0;
      for (int k = 0; k < d; ++k) {
        const T gap = job.columns[(int64(b) * d + k) * job.n_columns + column] - job.rows[(row * m + a) * d + k];
        square = fma(gap, gap, square);
      }
      square = fmax(square, job.sq_cores[(row * m + a) * m + b]);
      low = fmin(low, square);
      high = fmax(high, square);
      if (job.rank) squares[(a * m + b) * count + i] = square;
      else total += sqrt(square);
    }
  // The mean is kept between the extremes, so that equal values give that value however the sum was rounded.
  job.out[first + i] = job.rank ? sqrt(ranked(job, squares + i, count, low, high))
                                : fmin(fmax(T(total / (m * m)), sqrt(low)), sqrt(high));
}
