// From each row to each cluster of columns: the largest raw distance, or the mean of a term of it. A leaf of columns
// is summed in T, and the leaves in float64. Settings: LINK.
#include "sweep/sweep.cuh"

struct Links {
  const T* shares;
  const int* closes;
  T* out;
  enum { LINK_LARGEST, LINK_RAW, LINK_ROOT, LINK_SQUARE };

  struct Fold : FoldDefaults {
    const Links& self;
    const Plan& plan;
    const Task& task;
    T recent[R] = {};
    double carried[R] = {};

    INLINE Fold(const Links& self, const Plan& plan, const Task& task) : self(self), plan(plan), task(task) {}
    INLINE T absent() const { return 0; }
    INLINE bool doubts(int, int, T low, T high) const { return !fit_for_roots(low, high); }

    INLINE void take(int j, T (&raw)[R][C]) {
      const Pack<C, T> shares = load<C>(self.shares + j);
      const Pack<C, int> closes = load<C>(self.closes + j);
      EACH (c, C) {
        EACH (r, R) {
          const T value = raw[r][c];
          const T term = LINK == LINK_ROOT ? quick_sqrt(value) : LINK == LINK_SQUARE ? value * value : value;
          recent[r] = LINK == LINK_LARGEST ? fmax(recent[r], term) : fma(shares.at[c], term, recent[r]);
        }
        if (closes.at[c] >= 0 && j + c >= task.begin && j + c < task.end)
          EACH (r, R) {
            self.out[closes.at[c] * plan.stride + task.row(r)] = recent[r] + T(carried[r]);
            recent[r] = 0, carried[r] = 0;
          }
      }
    }

    INLINE void flush() {
      if constexpr (LINK != LINK_LARGEST) EACH (r, R) carried[r] += recent[r], recent[r] = 0;
    }
  };
};
