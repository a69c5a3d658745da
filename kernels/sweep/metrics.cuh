// A metric folds the features of one pair, in order, into a State and turns that into the raw distance.
// It knows nothing of tiling. Each struct mirrors the class of its name in gpuclust/_engine/sweep/metrics.py.
// Fused multiply-adds are written out and the compiler adds none, so that the norms give the CPU's bits.
// Macros: STORED, the type of a metric's own arrays.
#include "common/base.cuh"
#pragma from gpuclust._engine.sweep.metrics import DICE, JACCARD, KULSINSKI, ROGERS_TANIMOTO, RUSSELL_RAO, SOKAL_SNEATH
#pragma from gpuclust._engine.sweep.metrics import YULE, RECTANGLE, SYMMETRIC, CONDENSED

struct SquaredEuclidean {
  using State = T;
  INLINE void add(T& sum, T a, T b, int) const { sum = fma(a - b, a - b, sum); }
  INLINE T finish(T sum) const { return sum; }
};

struct Manhattan {
  using State = T;
  INLINE void add(T& sum, T a, T b, int) const { sum += fabs(a - b); }
  INLINE T finish(T sum) const { return sum; }
};

struct Chebyshev {
  using State = T;
  INLINE void add(T& top, T a, T b, int) const { top = fmax(top, fabs(a - b)); }
  INLINE T finish(T top) const { return top; }
};

// How a pruned sweep measures the way to a box, and what raw distances the pairs that far apart may have.
template <class Norm>
struct Bounds : Norm {
  INLINE T at_least(T near) const { return near; }
  INLINE T at_most(T far) const { return far; }
};

// The squared angle between unit vectors, in float64. A chord with the square x spans an angle with the square
//   S(x) = sum over k of 2 x^k / (k^2 C(2k, k)),
// of which 24 terms reach full precision up to x = 1, and 6 up to 2^-7. Beyond 60 degrees the angle is measured from a
// right angle, and beyond 120 from the antipode, where |a - b| no longer tells angles apart. The terms are positive
// and each range is clamped, so the result is monotone even as rounded, which pruning needs.
struct Arc {
  struct State {
    T apart, opposed;
  };
  INLINE void add(State& s, T a, T b, int) const {
    s.apart = fma(a - b, a - b, s.apart);
    s.opposed = fma(a + b, a + b, s.opposed);
  }
  __device__ static constexpr double coefficient(int k) {
    int64 choices = 1;
    for (int i = 1; i <= k; ++i) choices = choices * (k + i) / i;
    return 2 / double(choices * k * k);
  }
  template <int LAST, int K = 1>
  static INLINE T series(T x) {
    constexpr T own = coefficient(K);
    if constexpr (K == LAST) return own;
    else return fma(series<LAST, K + 1>(x), x, own);
  }
  INLINE T finish(State s) const {
    if (s.apart <= T(0x1p-7)) return series<6>(s.apart) * s.apart;
    const T pi = 3.141592653589793;
    const T third = pi / 3;
    const T lean = s.apart - 2;  // which is 0 at a right angle
    const T x = s.apart <= 1 ? s.apart : s.apart <= 3 ? lean * lean : s.opposed;
    const T square = series<24>(x) * x;
    if (s.apart <= 1) return fmin(square, third * third);
    const T rest = sqrt(square);
    const T middle = fmin(fmax(fma(T(lean < 0 ? -0.5 : 0.5), rest, pi / 2), third), 2 * third);
    const T angle = s.apart <= 3 ? middle : fmax(pi - rest, 2 * third);
    return angle * angle;
  }
};

// The two squared chords add up to 4, but for rounding.
template <>
struct Bounds<Arc> : SquaredEuclidean {
  INLINE T at_least(T near) const { return Arc{}.finish({near, T(4 + 0x1p-46) - near}); }
  INLINE T at_most(T far) const { return Arc{}.finish({far, fmax(T(4 - 0x1p-46) - far, T(0))}); }
};

// A box's nearest and farthest value in one feature, as distances from the value `a` of a row.
struct Reach {
  T nearest, farthest;
  INLINE Reach(T a, T low, T high) : nearest(fabs(a - fmin(fmax(a, low), high))), farthest(fmax(a - low, high - a)) {}
};

// These add one feature to the lowest and to the highest distance that a row can have from the rows in a box.
template <class Metric>
INLINE void add_nearest(const Metric&, T& bound, Reach reach, int k) {
  Bounds<Metric>{}.add(bound, reach.nearest, T(0), k);
}
template <class Metric>
INLINE void add_farthest(const Metric&, T& bound, Reach reach, int k) {
  Bounds<Metric>{}.add(bound, reach.farthest, T(0), k);
}

// Each difference is taken the short way round. No feature spans more than its period, which may be infinite.
struct Periodic {
  const STORED* periods;
  using State = T;
  INLINE void add_shorter_way(T& sum, T direct, T to_subtract, int k) const {
    const T gap = fmin(direct, T(periods[k]) - to_subtract);
    sum = fma(gap, gap, sum);
  }
  INLINE void add(T& sum, T a, T b, int k) const { add_shorter_way(sum, fabs(a - b), fabs(a - b), k); }
  INLINE T finish(T sum) const { return sum; }
};

// The direct way is shortest to a box's nearest value, and the way round to its farthest.
INLINE void add_nearest(const Periodic& metric, T& bound, Reach reach, int k) {
  metric.add_shorter_way(bound, reach.nearest, reach.farthest, k);
}
INLINE void add_farthest(const Periodic& metric, T& bound, Reach reach, int k) {
  metric.add_shorter_way(bound, reach.farthest, reach.nearest, k);
}

// 0 / 0 is 0. The cap stands in for infinity, and can still be summed.
INLINE T ratio(T above, T below) { return above > 0 ? fmin(above / below, T(0x1p60)) : T(0); }

// The powers are of differences divided by the largest so far, so no p can overflow them.
struct Minkowski {
  T p;
  struct State {
    T top, sum;
  };
  INLINE void add(State& s, T a, T b, int) const {
    const T gap = fabs(a - b);
    const T share = ratio(fmin(gap, s.top), fmax(gap, s.top));
    const T power = share > 0 ? exp2(p * log2(share)) : T(0);
    s.sum = gap > s.top ? fma(s.sum, power, T(1)) : s.sum + power;
    s.top = fmax(gap, s.top);
  }
  INLINE T finish(State s) const { return s.top > 0 ? s.top * exp2(log2(s.sum) / p) : T(0); }
};

struct Canberra {
  const STORED* weights;
  using State = T;
  INLINE void add(T& sum, T a, T b, int k) const {
    sum = fma(T(weights[k]), ratio(fabs(a - b), fabs(a) + fabs(b)), sum);
  }
  INLINE T finish(T sum) const { return sum; }
};

struct BrayCurtis {
  const STORED* weights;
  struct State {
    T apart, together;
  };
  INLINE void add(State& s, T a, T b, int k) const {
    s.apart = fma(T(weights[k]), fabs(a - b), s.apart);
    s.together = fma(T(weights[k]), fabs(a + b), s.together);
  }
  INLINE T finish(State s) const { return ratio(s.apart, s.together); }
};

struct Hamming {
  const STORED* weights;
  T total;
  using State = T;
  INLINE void add(T& sum, T a, T b, int k) const { sum += a != b ? T(weights[k]) : T(0); }
  INLINE T finish(T sum) const { return sum / total; }
};

// With u = |a - b| / (a + b), a feature adds (a + b) ((1 + u) ln(1 + u) + (1 - u) ln(1 - u)) / 4.
// The logarithms cancel for small u, where the series in u^2 takes over.
struct JensenShannon {
  using State = T;
  INLINE void add(T& sum, T a, T b, int) const {
    const T both = a + b;
    const T u = ratio(fabs(a - b), both);
    T term = 0;
    if (u < T(0.25)) {
      _Pragma("unroll") for (int k = 12; k > 0; --k) term = (term + T(1.0 / (k * (2 * k - 1)))) * (u * u);
    } else {
      term = (1 + u) * log(1 + u) + (u < 1 ? (1 - u) * log(1 - u) : T(0));
    }
    sum = fma(both, term, sum);
  }
  INLINE T finish(T sum) const { return sum / 4; }
};

// The mean square over the features that both rows have, times their full number. A gap is NaN, which fails the test.
struct NanEuclidean {
  T n_features;
  T undefined;
  struct State {
    T squares, count;
  };
  INLINE void add(State& s, T a, T b, int) const {
    const T gap = fabs(a - b);
    s.squares = gap >= 0 ? fma(gap, gap, s.squares) : s.squares;
    s.count += gap >= 0 ? T(1) : T(0);
  }
  INLINE T finish(State s) const { return s.count > 0 ? s.squares * (n_features / s.count) : undefined; }
};

// The columns are sorted by kind, and each of the four integers is where its kind begins; numbers come first.
// NaN is a gap, and fails every comparison here.
struct Gower {
  const STORED* weights;
  const STORED* scales;
  T total;
  T top;
  T undefined;
  int nominal;
  int numeric_with_gaps;
  int nominal_with_gaps;
  int asymmetric;
  struct State {
    T terms, usable;
  };
  template <class Use>
  INLINE void with_step(int k, Use use) const {
    const T w = weights[k];
    const T scale = scales[k];
    const T least = k < asymmetric ? -infinity() : T(0);  // an asymmetric column is unusable where both are 0
    if (k < nominal) {
      use([=](State& s, T a, T b) { s.terms = fma(scale, fabs(a - b), s.terms); });
    } else if (k < numeric_with_gaps) {
      use([=](State& s, T a, T b) { s.terms += a != b ? w : T(0); });
    } else if (k < nominal_with_gaps) {
      use([=](State& s, T a, T b) {
        const T gap = fabs(a - b);
        s.terms = gap >= 0 ? fma(scale, gap, s.terms) : s.terms;
        s.usable += gap >= 0 ? w : T(0);
      });
    } else {
      use([=](State& s, T a, T b) {
        s.terms += fabs(a - b) > 0 ? w : T(0);
        s.usable += a + b > least ? w : T(0);
      });
    }
  }
  INLINE void add(State& s, T a, T b, int k) const {
    with_step(k, [&](auto step) { step(s, a, b); });
  }
  INLINE T finish(State s) const { return s.usable + total > 0 ? fmin(s.terms / (s.usable + total), top) : undefined; }
};

// Hands `use` the step for feature k, so that a metric which chooses among several does so once for a whole tile.
template <class Metric, class Use>
INLINE void with_step(const Metric& metric, int k, Use use) {
  use([&](auto& state, auto a, auto b) { metric.add(state, a, b, k); });
}
template <class Use>
INLINE void with_step(const Gower& metric, int k, Use use) {
  metric.with_step(k, use);
}

// A coordinate is a word of up to 32 features that share one weight.
struct Boolean {
  const STORED* weights;
  T total;
  int formula;
  struct State {
    T both, first, second;
  };
  INLINE void add(State& s, int a, int b, int k) const {
    s.both = fma(T(weights[k]), T(__popc(a & b)), s.both);
    s.first = fma(T(weights[k]), T(__popc(a)), s.first);
    s.second = fma(T(weights[k]), T(__popc(b)), s.second);
  }
  struct Fraction {
    T above, below;
  };
  INLINE Fraction fraction(State s) const {
    const T only_first = s.first - s.both;
    const T only_second = s.second - s.both;
    const T differ = only_first + only_second;
    const T crossed = only_first * only_second;
    switch (formula) {
      case DICE: return {differ, 2 * s.both + differ};
      case JACCARD: return {differ, s.both + differ};
      case KULSINSKI: return {differ + (total - s.both), differ + total};
      case ROGERS_TANIMOTO: return {2 * differ, total + differ};
      case RUSSELL_RAO: return {total - s.both, total};
      case SOKAL_SNEATH: return {2 * differ, s.both + 2 * differ};
      case YULE: return {2 * crossed, s.both * fmax(total - s.both - differ, T(0)) + crossed};
      default: return {differ, total};  // the matching distance
    }
  }
  INLINE T finish(State s) const {
    const Fraction distance = fraction(s);
    return ratio(distance.above, distance.below);
  }
};

// Reads distances from a matrix that something else filled. An item's only coordinate is its position in it.
struct Lookup {
  const STORED* values;
  int64 origin;
  int64 row_stride;
  int64 column_stride;
  T scale;
  int layout;
  using State = T;
  INLINE void add(T& value, int a, int b, int) const {
    if (layout != RECTANGLE && a == b) return;
    const int64 i = layout >= SYMMETRIC ? min(a, b) : a;
    const int64 j = layout >= SYMMETRIC ? max(a, b) : b;
    const int64 skipped = layout == CONDENSED ? (i + 1) * (i + 2) / 2 : 0;
    const T entry = values[i * row_stride + j * column_stride - skipped - origin];
    value = entry > 0 ? entry * scale : T(0);
  }
  INLINE T finish(T value) const { return value; }
};
