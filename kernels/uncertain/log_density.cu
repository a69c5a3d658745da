// Sums of log kernel density estimates. A thread owns a piece of one object's samples and one estimate, so its total
// needs no other thread. Neighbours have pieces of like length and the same estimate, whose loads are then broadcasts.
// D is the number of features, or 0 if they are too many to hold in registers.
#include "uncertain/kde.cuh"
#pragma from gpuclust._engine.uncertain.structs import POINT_GROUP, SUM_RUN

constexpr int R = POINT_GROUP;           // The samples in flight.
constexpr int C = D ? POINT_GROUP : 16;  // The points in flight.
constexpr T DIGITS = sizeof(T) == 4 ? 26 : 55;
constexpr T LEAST_SUM = sizeof(T) == 4 ? 0x1p-80 : 0x1p-960;  // A smaller plain sum may have lost terms that matter.

struct LogDensity {
  const int64 *starts, *ends, *owners, *partners, *by_length;
  int64 n_pieces;
  int paired;
  int64 first_column, n_columns;
  int omit;
  const double* boosts;
  int plain;
  double* out;
};

// R samples of object i, in the frame of estimate j.
struct Samples {
  const Estimates &rows, &columns;
  int64 i, j, first;
  T held[D ? D : 1][R];

  INLINE int features() const { return D ? D : rows.d; }

  // Feature k of the samples.
  INLINE void convert(int k, T (&z)[R]) const {
    const int d = features();
    const double scale = columns.scales[j * d + k];
    const T ratio = rows.widths[i * d + k] * scale;
    const T shift = (rows.means[i * d + k] - columns.means[j * d + k]) * scale;
    EACH (r, R) z[r] = fma(rows.points[(first + r) * (d + 1) + k], ratio, shift);
  }

  // The exponents of the points from b on, or -inf past `end`.
  INLINE void exponents(int64 b, int64 end, T (&e)[R][C]) const {
    if constexpr (D > 0) {
      const auto points = load<C * (D + 1)>(columns.points + b * (D + 1));
      EACH (c, C)
        EACH (r, R) {
          e[r][c] = points.at[c * (D + 1) + D];
          EACH (k, D) {
            const T gap = held[k][r] - points.at[c * (D + 1) + k];
            e[r][c] = fma(-gap, gap, e[r][c]);
          }
        }
    } else {
      const int d = features();
      const int last = min(int64(C), end - b) - 1;
      const T* points = columns.points + b * (d + 1);
      EACH (c, C)
        EACH (r, R) e[r][c] = c <= last ? points[c * (d + 1) + d] : -infinity();
      for (int k = 0; k < d; ++k) {
        T z[R];
        convert(k, z);
        EACH (c, C) {
          const T point = points[min(c, last) * (d + 1) + k];
          EACH (r, R) e[r][c] = fma(point - z[r], z[r] - point, e[r][c]);
        }
      }
    }
  }
};

INLINE void add_plain_sums(const Samples& samples, int64 begin, int64 end, T (&total)[R]) {
  for (int64 run = begin; run < end; run += SUM_RUN) {
    const int count = min(int64(SUM_RUN), end - run);
    T part[R] = {};
    _Pragma("unroll 2") for (int b = 0; b < count; b += C) {
      T e[R][C];
      samples.exponents(run + b, end, e);
      EACH (c, C)
        EACH (r, R) part[r] += quick_exp2(e[r][c]);
    }
    EACH (r, R) total[r] += part[r];
  }
}

// `top` comes in as the tail, and leaves as the log of the whole estimate. Terms are taken relative to the greatest so
// far, so none that matters can underflow.
INLINE void add_log_sums(const Samples& samples, int64 begin, int64 end, bool omit, T (&top)[R]) {
  T total[R], lost[R] = {};
  EACH (r, R) total[r] = 1;
  for (int64 b = begin; b < end; b += C) {
    T e[R][C];
    samples.exponents(b, end, e);
    if (omit && samples.first >= b && samples.first < b + C) {
      const int place = samples.first - b;
      EACH (r, R)
        EACH (c, C) e[r][c] = c == place + r ? -infinity() : e[r][c];
    }
    EACH (r, R) {
      T higher = top[r], part = 0;
      EACH (c, C) higher = fmax(higher, e[r][c]);
      EACH (c, C) part += quick_exp2(e[r][c] - higher);
      const T shrink = higher > top[r] ? quick_exp2(top[r] - higher) : T(1);
      const T before = total[r] * shrink;
      part = fma(lost[r], shrink, part);  // This is Kahan's compensation.
      total[r] = before + part;
      lost[r] = part - (total[r] - before);
      top[r] = higher;
    }
  }
  EACH (r, R) top[r] += quick_log2(total[r]);
}

KERNEL log_density(Estimates rows, Estimates columns, LogDensity job, int64 first_task, int64 end_task) {
  const int64 task = first_task + thread_index();
  if (task >= end_task) return;
  const int64 column = task / job.n_pieces;
  const int64 piece = job.by_length[task - column * job.n_pieces];
  const int64 j = job.paired ? job.partners[piece] : job.first_column + column;
  const int64 begin = columns.bounds[j], end = columns.bounds[j + 1];
  const bool omit = job.omit && columns.weights[begin + 1] > 0;
  const T stretch = columns.stretches[j];
  const T radius = columns.radii[j];
  const T log_mass = columns.log_masses[j];
  const T log_tail = columns.log_tails[j];

  double sum = 0;
  Samples samples{rows, columns, job.owners[piece], j, job.starts[piece]};
  for (; samples.first < job.ends[piece]; samples.first += R) {
    T boost[R], tail[R], sq_length[R] = {};
    EACH (r, R) boost[r] = job.omit ? T(job.boosts[samples.first + r]) : T(0);
    EACH (r, R) tail[r] = log_tail - boost[r];
    const auto add_feature = [&](int k, T (&z)[R]) {
      samples.convert(k, z);
      EACH (r, R) tail[r] -= tail_drop(z[r], stretch);
      EACH (r, R) sq_length[r] = fma(z[r], z[r], sq_length[r]);
    };
    if constexpr (D > 0) {
      EACH (k, D) add_feature(k, samples.held[k]);
    } else {
      for (int k = 0; k < rows.d; ++k) add_feature(k, samples.held[0]);
    }

    T value[R];
    bool is_pending = false;  // It stays so if the tail is all that counts.
    EACH (r, R) {
      const T gap = fmax(fma(quick_sqrt(sq_length[r]), T(0.999), -radius), T(0));  // The factor allows for rounding.
      is_pending |= fma(-gap, gap, log_mass) >= tail[r] - DIGITS;
      value[r] = tail[r];
    }
    if (is_pending && job.plain && !omit) {
      EACH (r, R) value[r] = quick_exp2(tail[r]);
      add_plain_sums(samples, begin, end, value);
      is_pending = lowest(value) < LEAST_SUM;
      EACH (r, R) value[r] = is_pending ? tail[r] : quick_log2(value[r]);
    }
    if (is_pending) add_log_sums(samples, begin, end, omit, value);
    EACH (r, R) sum = fma(rows.weights[samples.first + r], double(value[r] + boost[r]), sum);
  }
  job.out[piece * job.n_columns + column] = sum;
}
