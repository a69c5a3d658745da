// Closeness s and boundary b of the OAS density (docs/density-peaks.md), in float64. A thread owns one row.
// Its matrices live in `work`, interleaved with the other threads' so that accesses are contiguous.
// With Z the K centred neighbours, the Gram matrix is Z'Z, or Z Z' if d > K, bordered then by their mean.
#include "common/base.cuh"

constexpr int LINES = 4;  // vectors handled together, which quarters the traffic to the matrices

struct Strided {
  double* first;
  int64 stride;
  INLINE double& operator[](int64 i) const { return first[i * stride]; }
  INLINE double& operator()(int i, int j) const { return (*this)[int64(i) * (i + 1) / 2 + j]; }  // lower triangle
  INLINE Strided from(int64 i) const { return {first + i * stride, stride}; }
};

INLINE void add_outer_products(Strided gram, Strided lines, int size) {
  for (int i = 0; i < size; ++i) {
    double left[LINES];
    EACH (b, LINES) left[b] = lines[i * LINES + b];
    for (int j = 0; j <= i; ++j) {
      double sum = gram(i, j);
      EACH (b, LINES) sum = fma(left[b], lines[j * LINES + b], sum);
      gram(i, j) = sum;
    }
  }
}

// The Cholesky factor of scale * gram + ridge * I, with its diagonal inverted.
INLINE void factorise(Strided gram, double scale, double ridge, int size, Strided factor) {
  for (int i = 0; i < size; ++i)
    for (int j = 0; j <= i; ++j) {
      double rest = scale * gram(i, j);
      for (int k = 0; k < j; ++k) rest = fma(-factor(i, k), factor(j, k), rest);
      factor(i, j) = j < i ? rest * factor(j, j) : 1 / sqrt(rest + ridge);
    }
}

// Solves for each line in place, and adds its squared length to `squares`.
INLINE void solve(Strided factor, Strided lines, int size, double (&squares)[LINES]) {
  for (int i = 0; i < size; ++i) {
    double rest[LINES];
    EACH (b, LINES) rest[b] = lines[i * LINES + b];
    for (int j = 0; j < i; ++j) {
      const double entry = factor(i, j);
      EACH (b, LINES) rest[b] = fma(-entry, lines[j * LINES + b], rest[b]);
    }
    EACH (b, LINES) rest[b] *= factor(i, i), squares[b] = fma(rest[b], rest[b], squares[b]);
    EACH (b, LINES) lines[i * LINES + b] = rest[b];
  }
}

KERNEL oas(const T* data, int d, const int64* neighbors, int K, int64 first, int64 count, double* work,
           double* closeness, double* boundary) {
  if (thread_index() >= count) return;
  const int64 row = first + thread_index();
  const bool wide = d > K;
  const int m = wide ? K : d, size = m + wide;
  const int64 entries = int64(size) * (size + 1) / 2;
  const Strided gram{work + thread_index(), count}, factor = gram.from(entries), lines = factor.from(entries);
  const Strided mean = lines.from(LINES * size);
  const auto offset = [&](int j, int k) { return double(data[neighbors[row * K + j] * d + k]) - data[row * d + k]; };

  for (int64 i = 0; i < entries; ++i) gram[i] = 0;
  double sq_mean = 0;
  for (int k = 0; k < d; k += LINES) {
    double centre[LINES] = {};
    for (int j = 0; j < K; ++j)
      EACH (b, LINES) {
        const double value = k + b < d ? offset(j, k + b) : 0;
        centre[b] += value;
        if (wide) lines[j * LINES + b] = value;
      }
    EACH (b, LINES) {
      centre[b] /= K, sq_mean = fma(centre[b], centre[b], sq_mean);
      if (!wide && k + b < d) mean[k + b] = centre[b];
    }
    if (!wide) continue;
    for (int j = 0; j <= K; ++j)
      EACH (b, LINES) lines[j * LINES + b] = j < K ? lines[j * LINES + b] - centre[b] : centre[b];
    add_outer_products(gram, lines, size);
  }
  for (int j = 0; j < K && !wide; j += LINES) {
    for (int k = 0; k < d; ++k)
      EACH (b, LINES) lines[k * LINES + b] = j + b < K ? offset(j + b, k) - mean[k] : 0;
    add_outer_products(gram, lines, size);
  }

  double trace = 0, t2 = 0;  // t2 is for a covariance of trace 1, so that no square leaves the range
  for (int i = 0; i < m; ++i) trace += gram(i, i);
  const double t1 = trace / K, per_trace = 1 / trace, per_t1 = 1 / t1;
  if (t1 <= 1e-12 * (t1 + sq_mean)) {  // the neighbours coincide: the row is one of them, or wholly outside
    closeness[row] = sq_mean > 0 ? 0 : K, boundary[row] = sq_mean > 0;
    return;
  }
  for (int i = 0; i < m; ++i)
    for (int j = 0; j <= i; ++j) t2 += (j < i ? 2 : 1) * (gram(i, j) * per_trace) * (gram(i, j) * per_trace);
  const double above = (1 - 2.0 / d) * t2 + 1, below = (K + 1 - 2.0 / d) * (t2 - 1.0 / d);
  const double shrinkage = d > 1 && below > above ? above / below : 1, ridge = shrinkage / d;
  factorise(gram, (1 - shrinkage) * per_trace, ridge, m, factor);

  // Vector j < K is neighbour j's offset, and vector K their mean. If wide, Woodbury's identity solves for Z v.
  double sum = 0, lengths = 0, mean_length = 0;
  for (int j = 0; j <= K; j += LINES) {
    for (int i = 0; i < m; ++i)
      EACH (b, LINES) {
        const int v = j + b;
        lines[i * LINES + b] = wide ? (gram(K, i) + (v < K ? gram(max(i, v), min(i, v)) : 0)) * per_t1
                                    : v < K ? offset(v, i) : mean[i];
      }
    double squares[LINES] = {};
    solve(factor, lines, m, squares);
    EACH (b, LINES) {
      const int v = j + b;
      double square = squares[b] * per_t1;
      if (wide) {
        const double plain = sq_mean + (v < K ? gram(v, v) + 2 * gram(K, v) : 0);
        square = fmax(plain * per_t1 - (1 - shrinkage) / K * squares[b], 0.0) / ridge;
      }
      if (v < K) sum += exp(-2.0 / d * square), lengths += sqrt(square);
      if (v == K) mean_length = sqrt(square);
    }
  }
  closeness[row] = sum, boundary[row] = fmin(1.0, mean_length * K / lengths);
}
