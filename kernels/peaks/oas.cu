// Closeness s and boundary b of the OAS density (docs/density-peaks.md), in float64. A thread owns one row.
// Its matrices live in `work`, interleaved with the other threads' so that accesses are contiguous.
// With Z the K centred neighbours, the Gram matrix is Z'Z. If the row is wide, with more features than neighbours,
// it is Z Z' instead, bordered by the products with their mean.
#include "common/base.cuh"
#pragma from gpuclust._engine.peaks.structs import FLAT_SHARE, LINES

struct Strided {
  double* first;
  int64 stride;
  INLINE double& operator[](int64 i) const { return first[i * stride]; }
  INLINE double& operator()(int i, int j) const { return (*this)[int64(i) * (i + 1) / 2 + j]; }  // a lower triangle
  INLINE Strided from(int64 i) const { return {first + i * stride, stride}; }
};

struct Work {
  Strided gram;
  Strided factor;
  Strided lines;  // LINES of them, interleaved
  Strided mean;   // the mean offset, unless the row is wide
};

struct Row {
  const T* data;
  const int64* neighbors;  // its own K
  int64 index;
  int d;
  int K;
  INLINE bool is_wide() const { return d > K; }
  INLINE int rank() const { return min(d, K); }
  INLINE int side() const { return rank() + is_wide(); }
  INLINE double offset(int j, int k) const { return double(data[neighbors[j] * d + k]) - data[index * d + k]; }
};

INLINE void add_outer_products(const Work& work, int side) {
  for (int i = 0; i < side; ++i) {
    double left[LINES];
    EACH (b, LINES) left[b] = work.lines[i * LINES + b];
    for (int j = 0; j <= i; ++j) {
      double sum = work.gram(i, j);
      EACH (b, LINES) sum = fma(left[b], work.lines[j * LINES + b], sum);
      work.gram(i, j) = sum;
    }
  }
}

// Adds to the Gram matrix, which starts as zeros, and returns the squared length of the mean offset.
INLINE double fill_gram(const Row& row, const Work& work) {
  const int d = row.d;
  const int K = row.K;
  double sq_mean = 0;
  for (int k = 0; k < d; k += LINES) {
    double mean[LINES] = {};
    for (int j = 0; j < K; ++j)
      EACH (b, LINES) {
        const double value = k + b < d ? row.offset(j, k + b) : 0;
        mean[b] += value;
        if (row.is_wide()) work.lines[j * LINES + b] = value;
      }
    EACH (b, LINES) {
      mean[b] /= K;
      sq_mean = fma(mean[b], mean[b], sq_mean);
      if (!row.is_wide() && k + b < d) work.mean[k + b] = mean[b];
    }
    if (!row.is_wide()) continue;
    for (int j = 0; j <= K; ++j)
      EACH (b, LINES) work.lines[j * LINES + b] = j < K ? work.lines[j * LINES + b] - mean[b] : mean[b];
    add_outer_products(work, row.side());
  }
  if (row.is_wide()) return sq_mean;
  for (int j = 0; j < K; j += LINES) {
    for (int k = 0; k < d; ++k)
      EACH (b, LINES) work.lines[k * LINES + b] = j + b < K ? row.offset(j + b, k) - work.mean[k] : 0;
    add_outer_products(work, row.side());
  }
  return sq_mean;
}

// Returns lambda. It works on a covariance of trace 1, so that no square leaves the range.
INLINE double shrinkage_of(const Row& row, const Work& work, double per_trace) {
  double t2 = 0;
  for (int i = 0; i < row.rank(); ++i)
    for (int j = 0; j <= i; ++j) {
      const double entry = work.gram(i, j) * per_trace;
      t2 += (j < i ? 2 : 1) * entry * entry;
    }
  const double numerator = (1 - 2.0 / row.d) * t2 + 1;
  const double denominator = (row.K + 1 - 2.0 / row.d) * (t2 - 1.0 / row.d);
  return row.d > 1 && denominator > numerator ? numerator / denominator : 1;
}

// Fills the Cholesky factor of scale * gram + ridge * I, with its diagonal inverted.
INLINE void factorise(const Work& work, double scale, double ridge, int rank) {
  for (int i = 0; i < rank; ++i)
    for (int j = 0; j <= i; ++j) {
      double rest = scale * work.gram(i, j);
      for (int k = 0; k < j; ++k) rest = fma(-work.factor(i, k), work.factor(j, k), rest);
      work.factor(i, j) = j < i ? rest * work.factor(j, j) : 1 / sqrt(rest + ridge);
    }
}

// Vector j < K is the offset to neighbour j, and vector K is their mean. A wide row needs Z times the vector.
INLINE double entry_of_vector(const Row& row, const Work& work, int j, int i, double per_t1) {
  if (!row.is_wide()) return j < row.K ? row.offset(j, i) : work.mean[i];
  const double centred = j < row.K ? work.gram(max(i, j), min(i, j)) : 0;
  return (work.gram(row.K, i) + centred) * per_t1;
}

// Solves for each line in place, and adds its squared length to `squares`.
INLINE void solve(const Work& work, int rank, double (&squares)[LINES]) {
  for (int i = 0; i < rank; ++i) {
    double rest[LINES];
    EACH (b, LINES) rest[b] = work.lines[i * LINES + b];
    for (int j = 0; j < i; ++j) {
      const double entry = work.factor(i, j);
      EACH (b, LINES) rest[b] = fma(-entry, work.lines[j * LINES + b], rest[b]);
    }
    EACH (b, LINES) rest[b] *= work.factor(i, i);
    EACH (b, LINES) squares[b] = fma(rest[b], rest[b], squares[b]);
    EACH (b, LINES) work.lines[i * LINES + b] = rest[b];
  }
}

KERNEL oas(const T* data, int d, const int64* neighbors, int K, int64 first, int64 count, double* values,
           double* closeness, double* boundary) {
  if (thread_index() >= count) return;
  const int64 index = first + thread_index();
  const Row row{data, neighbors + index * K, index, d, K};
  const int64 triangle = int64(row.side()) * (row.side() + 1) / 2;
  const Strided own{values + thread_index(), count};
  const Work work{own, own.from(triangle), own.from(2 * triangle), own.from(2 * triangle + LINES * row.side())};

  for (int64 i = 0; i < triangle; ++i) work.gram[i] = 0;
  const double sq_mean = fill_gram(row, work);
  double trace = 0;
  for (int i = 0; i < row.rank(); ++i) trace += work.gram(i, i);
  const double t1 = trace / K;
  if (t1 <= FLAT_SHARE * (t1 + sq_mean)) {  // The neighbours coincide, and the row is one of them or wholly outside.
    closeness[index] = sq_mean > 0 ? 0 : K;
    boundary[index] = sq_mean > 0;
    return;
  }
  const double per_trace = 1 / trace;
  const double per_t1 = 1 / t1;
  const double shrinkage = shrinkage_of(row, work, per_trace);
  const double ridge = shrinkage / d;
  factorise(work, (1 - shrinkage) * per_trace, ridge, row.rank());

  double total = 0;
  double total_length = 0;
  double mean_length = 0;
  for (int first_vector = 0; first_vector <= K; first_vector += LINES) {
    for (int i = 0; i < row.rank(); ++i)
      EACH (b, LINES) work.lines[i * LINES + b] = entry_of_vector(row, work, first_vector + b, i, per_t1);
    double squares[LINES] = {};
    solve(work, row.rank(), squares);
    EACH (b, LINES) {
      const int j = first_vector + b;
      double square = squares[b] * per_t1;
      if (row.is_wide()) {  // This is Woodbury's identity.
        const double euclidean = sq_mean + (j < K ? work.gram(j, j) + 2 * work.gram(K, j) : 0);
        square = fmax(euclidean * per_t1 - (1 - shrinkage) / K * squares[b], 0.0) / ridge;
      }
      if (j < K) {
        total += exp(-2.0 / d * square);
        total_length += sqrt(square);
      }
      if (j == K) mean_length = sqrt(square);
    }
  }
  closeness[index] = total;
  boundary[index] = fmin(1.0, mean_length * K / total_length);
}
