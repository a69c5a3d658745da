// Finds the link from each row to each cluster of columns, with the CPU's bits. A thread owns R rows, and a warp a
// slice of whole clusters. A run of columns is summed in T, and the runs in float64. LINK is a setting.
#include "sweep/sweep.cuh"

#pragma from gpuclust._engine.linkage.reducers import LINK_LARGEST, LINK_ROOT, LINK_SQUARE, NO_MARK, END_OF_RUN

struct Links {
  const T* shares;
  const int* marks;
  T* out;

  struct Fold : FoldDefaults {
    const Links& self;
    const Plan& plan;
    const Task& task;
    T run[R] = {};
    double earlier_runs[R] = {};

    INLINE Fold(const Links& self, const Plan& plan, const Task& task) : self(self), plan(plan), task(task) {}
    INLINE T absent() const { return 0; }

    INLINE void take(int j, T (&raw)[R][C]) {
      const Pack<C, T> shares = load<C>(self.shares + j);
      const Pack<C, int> marks = load<C>(self.marks + j);
      EACH (c, C) {
        EACH (r, R) {
          const T value = raw[r][c];
          const T term = LINK == LINK_ROOT ? sqrt(value) : LINK == LINK_SQUARE ? value * value : value;
          run[r] = LINK == LINK_LARGEST ? fmax(run[r], term) : fma(shares.at[c], term, run[r]);
        }
        const int mark = marks.at[c];
        if (mark == NO_MARK || j + c < task.begin || j + c >= task.end) continue;
        EACH (r, R) {
          if (mark == END_OF_RUN) {
            earlier_runs[r] += run[r];
          } else {
            self.out[mark * plan.stride + task.row(r)] = run[r] + T(earlier_runs[r]);
            earlier_runs[r] = 0;
          }
          run[r] = 0;
        }
      }
    }
  };
};
