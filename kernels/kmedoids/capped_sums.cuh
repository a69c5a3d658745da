// Changes of sums of capped distances, which price the steps of k-medoids. A leaf of columns is summed in T, the leaves
// in float64, and each run of one group is added to the table in fixed point. Settings: ROOT, GROUPED, APART.
#include "sweep/sweep.cuh"

struct CappedSums {
  const T* weights;
  const T* old_lower;
  const T* new_lower;
  const T* old_upper;
  const T* new_upper;
  const int* items;
  const int* groups;
  const int* row_items;
  int64* table;
  double unit;
  static constexpr int root = ROOT;
  static constexpr int grouped = GROUPED;
  static constexpr int apart = APART;

  struct Sums {
    T recent[R] = {};
    double total[R] = {};
    INLINE void flush() {
      EACH (r, R) {
        total[r] += recent[r];
        recent[r] = 0;
      }
    }
  };

  struct Fold : FoldDefaults {
    const CappedSums& self;
    const Plan& plan;
    const Task& task;
    int group;
    int item[R];
    Sums below;    // These sum what lies below the lower caps.
    Sums between;  // These sum what lies between the caps, for the present group.

    INLINE Fold(const CappedSums& self, const Plan& plan, const Task& task)
        : self(self), plan(plan), task(task), group(self.groups[task.begin]) {
      if constexpr (apart) EACH (r, R) item[r] = self.row_items[task.row(r)];
    }
    INLINE T absent() const { return 0; }

    INLINE void take(int j, T (&raw)[R][C]) {
      if (grouped && self.groups[j] != group) {
        deposit(between, 1 + group);
        group = self.groups[j];
      }
      const Pack<C, T> weight = load<C>(self.weights + j);
      const Pack<C, T> old_lower = load<C>(self.old_lower + j);
      const Pack<C, T> new_lower = load<C>(self.new_lower + j);
      const Pack<C, T> old_upper = load<C>(self.old_upper + j);
      const Pack<C, T> new_upper = load<C>(self.new_upper + j);
      EACH (r, R) {
        T below_part = 0;
        T between_part = 0;
        EACH (c, C) {
          T d = root ? quick_sqrt(raw[r][c]) : raw[r][c];
          if constexpr (apart) d = item[r] == self.items[j + c] ? T(0) : d;
          const T before = fmax(d, old_lower.at[c]);
          const T after = fmax(d, new_lower.at[c]);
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
