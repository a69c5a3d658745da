// Each row's mean distance to one group of columns, and the least of those to the others. A thread owns R rows, and
// meets the groups one after the other. Macros: TERM.
#include "reductions/sums.cuh"

struct GroupMeans {
  const T* shares;
  const int* ends;
  const int* target_ends;
  double* to_target;
  double* to_others;
  static constexpr int term = TERM;

  struct Fold : RunningSums {
    static constexpr int SUMMED_IN_T = 128;  // columns
    const GroupMeans& self;
    const Task& task;
    int target_end[R];
    double least[R];

    INLINE Fold(const GroupMeans& self, const Plan&, const Task& task) : self(self), task(task) {
      EACH (r, R) target_end[r] = self.target_ends[task.row(r)];
      EACH (r, R) least[r] = infinity();
    }
    INLINE bool doubts(int, int, T low, T high) const { return term_in_doubt(low, high, 0); }

    // The sweep counts its leaves from the task's first column. `take` flushes at fixed columns instead, so that a
    // row's bits do not depend on the rows that share its task.
    INLINE void flush() {}

    INLINE void end_group(int end) {
      RunningSums::flush();
      EACH (r, R) {
        if (target_end[r] == end) self.to_target[task.slot + r * WARP] = total[r];
        if (target_end[r] != end) least[r] = fmin(least[r], total[r]);
        total[r] = 0;
      }
    }

    INLINE void take(int j, T (&raw)[R][C]) {
      const Pack<C, T> shares = load<C>(self.shares + j);
      int end = self.ends[max(j, task.begin)];
      if (end > j + C) {  // No group ends in this tile, which spares most tiles of large groups the tests below.
        EACH (c, C)
          EACH (r, R) recent[r] = fma(shares.at[c], term_of(raw[r][c], 0), recent[r]);
      } else {
        EACH (c, C) {
          EACH (r, R) recent[r] = fma(shares.at[c], term_of(raw[r][c], 0), recent[r]);
          if (end == j + c + 1 && end <= task.end) {
            end_group(end);
            end = self.ends[end];
          }
        }
      }
      if ((j + C) % SUMMED_IN_T == 0) RunningSums::flush();
    }

    INLINE void finish() {
      EACH (r, R) self.to_others[task.slot + r * WARP] = least[r];
    }
  };
};
