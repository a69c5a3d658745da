// Reaches over possible worlds. A thread owns one pair of objects, and keeps their m * m squared reaches in `work`,
// interleaved with those of the other threads. `rows` is [object][draw][feature], `columns` [draw][feature][object].
#include "common/base.cuh"

// Narrows a bracket of two values, with `under` values below it and `upto` not above, by interpolation.
INLINE T ranked(const T* values, int64 stride, int count, int rank, T sq_limit, T low, T high) {
  int under = 0, upto = count;
  while (low < high && low <= sq_limit) {
    T pivot = fmin(fma(high - low, (T(rank - under) - T(0.5)) / T(upto - under), low), sq_limit);
    if (!(pivot < high)) pivot = low;
    int found = 0;
    T below = low, above = high;
    _Pragma("unroll 8") for (int world = 0; world < count; ++world) {
      const T value = values[world * stride];
      const bool inside = value <= pivot;
      found += inside;
      below = inside ? fmax(below, value) : below;
      above = inside ? above : fmin(above, value);
    }
    if (found == rank) return below;
    if (found == rank - 1) return above;
    if (found > rank) high = below, upto = found;
    else low = above, under = found;
  }
  return low;
}

// Rank 0 asks for the mean, which needs no work space.
KERNEL world_reaches(const T* rows, const T* sq_floors, const T* columns, int64 n_columns, int m, int d, int rank,
                     T sq_limit, int64 first, int64 count, T* work, T* out) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int64 row = (first + i) / n_columns, column = (first + i) % n_columns;
  T low = infinity(), high = 0;
  double total = 0;
  for (int a = 0; a < m; ++a)
    for (int b = 0; b < m; ++b) {
      T square = 0;
      for (int k = 0; k < d; ++k) {
        const T gap = columns[(int64(b) * d + k) * n_columns + column] - rows[(row * m + a) * d + k];
        square = fma(gap, gap, square);
      }
      square = fmax(square, sq_floors[(row * m + a) * m + b]);
      low = fmin(low, square), high = fmax(high, square);
      if (rank) work[(a * m + b) * count + i] = square;
      else total += sqrt(square);
    }
  // The mean is kept between the extremes, so that equal values give that value however the sum was rounded.
  out[first + i] = rank ? sqrt(ranked(work + i, count, m * m, rank, sq_limit, low, high))
                        : fmin(fmax(T(total / (m * m)), sqrt(low)), sqrt(high));
}
