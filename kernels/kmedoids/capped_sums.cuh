// Changes of sums of capped distances, which price the steps of k-medoids. A leaf of columns is summed in T, the leaves
// in float64, and each run of one group is added to the table in fixed point. Settings: ROOT, GROUPED, APART.
#include "sweep/sweep.cuh"

struct CappedSums {
  const T* terms;
  const int* tags;
  const int* row_items;
  int64* table;
  double unit;
  static constexpr int root = ROOT;
  static constexpr int grouped = GROUPED;
  static constexpr int apart = APART;
  enum { WEIGHT, OLD_LOWER, NEW_LOWER, OLD_UPPER, NEW_UPPER };

  struct Sums {
    T recent[R] = {};
    double total[R] = {};
    INLINE void flush() {
      EACH (r, R) total[r] += recent[r], recent[r] = 0;
    }
  };

  struct Fold : FoldDefaults {
    const CappedSums& self;
    const Plan& plan;
    const Task& task;
    int group, item[R];
    Sums below, between;

    INLINE Fold(const CappedSums& self, const Plan& plan, const Task& task)
        : self(self), plan(plan), task(task), group(group_of(task.begin)) {
      if constexpr (apart) EACH (r, R) item[r] = self.row_items[task.row(r)];
    }
    INLINE T absent() const { return 0; }
    INLINE int group_of(int j) const { return self.tags[int64(plan.n_columns) + j]; }
    INLINE Pack<C, T> term(int which, int j) const { return load<C>(self.terms + int64(which) * plan.n_columns + j); }

    INLINE void take(int j, T (&raw)[R][C]) {
      if constexpr (grouped)
        if (group_of(j) != group) deposit(between, 1 + group), group = group_of(j);
      const Pack<C, T> weight = term(WEIGHT, j), old_lower = term(OLD_LOWER, j), new_lower = term(NEW_LOWER, j);
      const Pack<C, T> old_upper = term(OLD_UPPER, j), new_upper = term(NEW_UPPER, j);
      EACH (r, R) {
        T below_part = 0, between_part = 0;
        EACH (c, C) {
          T d = root ? quick_sqrt(raw[r][c]) : raw[r][c];
          if constexpr (apart) d = item[r] == self.tags[j + c] ? T(0) : d;
          const T before = fmax(d, old_lower.at[c]), after = fmax(d, new_lower.at[c]);
          const T change = fmin(after, new_upper.at[c]) - fmin(before, old_upper.at[c]);
          below_part = fma(weight.at[c], before - after, below_part);
          between_part = fma(weight.at[c], change - (new_lower.at[c] - old_lower.at[c]), between_part);
        }
        below.recent[r] += below_part;
        if constexpr (grouped) between.recent[r] += between_part;
      }
    }

    INLINE void deposit(Sums& sums, int line) {
      sums.flush();
      EACH (r, R) {
        const int64 amount = llrint(sums.total[r] * self.unit);
        if (amount) add_atomically(self.table + line * plan.stride + task.row(r), amount);
        sums.total[r] = 0;
      }
    }

    INLINE void flush() {
      below.flush();
      if constexpr (grouped) between.flush();
    }

    INLINE void finish() {
      deposit(below, 0);
      if constexpr (grouped) deposit(between, 1 + group);
    }
  };
};
