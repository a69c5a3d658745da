// Weighted sums of a term of the raw distance. A leaf of columns is summed in T, and the leaves in float64.
// Macros: TERM.
#include "sweep/sweep.cuh"
#pragma from gpuclust._engine.reductions.reducers import TERM_RAW, TERM_ROOT, TERM_COUNT, TERM_DECAY

INLINE T term_of(T raw, T parameter) {
  if (TERM == TERM_RAW) return raw;
  if (TERM == TERM_ROOT) return quick_sqrt(raw);
  if (TERM == TERM_COUNT) return raw <= parameter ? T(1) : T(0);
  const T scaled = raw * parameter;
  return quick_exp2(TERM == TERM_DECAY ? -scaled : -scaled * scaled);
}

// Dot-product bounds serve only counts and sums of roots.
INLINE bool term_in_doubt(T low, T high, T parameter) {
  return TERM == TERM_COUNT ? low <= parameter && high > parameter : !fit_for_roots(low, high);
}

struct RunningSums : FoldDefaults {
  T recent[R] = {};
  double total[R] = {};
  INLINE T absent() const { return TERM >= TERM_COUNT ? infinity() : T(0); }
  INLINE void flush() {
    EACH (r, R) total[r] += recent[r];
    EACH (r, R) recent[r] = 0;
  }
};

// Each row sums its own terms, into sums[slice][row].
struct RowSums {
  const T* weights;
  const double* cumulative;
  double* sums;
  double slack;
  T parameter;
  double least;
  static constexpr int term = TERM;

  struct Fold : RunningSums {
    static constexpr bool takes_whole_boxes = term == TERM_COUNT;
    const RowSums& self;
    const Task& task;
    INLINE Fold(const RowSums& self, const Plan&, const Task& task) : self(self), task(task) {}

    INLINE bool wants(int r, int, T near) const {
      return term_of(near, self.parameter) * self.slack > fmax(total[r], self.least);
    }
    INLINE bool doubts(int, int, T low, T high) const { return term_in_doubt(low, high, self.parameter); }
    INLINE bool covers(T far) const { return far <= self.parameter; }
    INLINE void take_whole_box(int r, int begin, int end) { total[r] += self.cumulative[end] - self.cumulative[begin]; }

    INLINE void take(int j, T (&raw)[R][C]) {
      const Pack<C, T> weights = load<C>(self.weights + j);
      EACH (r, R) {
        T part = 0;
        EACH (c, C) part = fma(weights.at[c], term_of(raw[r][c], self.parameter), part);
        recent[r] += part;
      }
    }

    INLINE void finish() {
      EACH (r, R) self.sums[task.slot + r * WARP] = total[r];
    }
  };
};

// Each pair is computed once and added to both of its rows, in fixed point: the weights carry the unit.
struct MirroredSums {
  const T* weights;
  const int* group_labels;
  const int* slice_labels;
  int64* sums;
  T reach;
  T parameter;
  static constexpr int term = TERM;

  struct Fold : RunningSums {
    const MirroredSums& self;
    const Plan& plan;
    const Task& task;
    int64* const column_sums;
    T row_weight[R];

    INLINE Fold(const MirroredSums& self, const Plan& plan, const Task& task)
        : self(self), plan(plan), task(task), column_sums(self.sums + self.group_labels[task.group] * plan.stride) {
      EACH (r, R) row_weight[r] = task.row(r) < task.end_row ? self.weights[task.row(r)] : T(0);
    }
    INLINE bool wants(int, int, T near) const { return near <= self.reach; }
    INLINE bool doubts(int, int, T low, T high) const { return term_in_doubt(low, high, self.parameter); }

    INLINE void take(int j, T (&raw)[R][C]) {
      const Pack<C, T> weights = load<C>(self.weights + j);
      T parts[R] = {};
      T columns[C] = {};
      EACH (c, C)
        EACH (r, R) {
          const T value = term_of(raw[r][c], self.parameter);
          parts[r] = fma(weights.at[c], value, parts[r]);
          columns[c] = fma(row_weight[r], value, columns[c]);
        }
      EACH (r, R) recent[r] += parts[r];
      add_across_lanes(column_sums + j, columns);
    }

    INLINE void finish() {
      int64* row_sums = self.sums + self.slice_labels[task.slice] * plan.stride;
      EACH (r, R)
        if (task.row(r) < task.end_row && total[r] > 0) add_atomically(row_sums + task.row(r), llrint(total[r]));
    }
  };
};
