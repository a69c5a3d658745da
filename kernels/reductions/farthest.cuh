// The largest raw distance from each row to a column with the same tag, or 0.
#include "sweep/sweep.cuh"

struct Farthest {
  const int* tags;
  T* maxima;

  struct Fold : FoldDefaults {
    const Farthest& self;
    const Task& task;
    T top[R] = {};
    int tag[R];

    INLINE Fold(const Farthest& self, const Plan&, const Task& task) : self(self), task(task) {
      EACH (r, R) tag[r] = self.tags[task.row(r)];
    }
    INLINE T absent() const { return 0; }
    INLINE bool doubts(int r, int j, T, T high) const { return high > top[r] && self.tags[j] == tag[r]; }

    INLINE void take(int j, T (&raw)[R][C]) {
      const Pack<C, int> tags = load<C>(self.tags + j);
      EACH (r, R)
        EACH (c, C)
          if (tags.at[c] == tag[r]) top[r] = fmax(top[r], raw[r][c]);
    }

    INLINE void finish() {
      EACH (r, R) self.maxima[task.slot + r * WARP] = top[r];
    }
  };
};
