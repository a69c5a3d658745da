// Each row's smallest raw distance above 0, and its sum of weight * (smallest / raw) ** power. A thread owns R rows.
// When a row finds a nearer column it rescales its sum, so no term is ever above its weight.
#include "density/clusters.cuh"

struct InversePowers {
  const int* clusters;
  const T* weights;
  T* smallest;
  double* sums;
  T floor;
  int power;
  static constexpr int root = ROOT;

  // Raises the ratio to the power by repeated squaring.
  INLINE T term(T least, T raw) const {
    const T ratio = least / raw;
    T base = raw > 0 && ratio > floor ? ratio : T(0);
    if constexpr (root) base = sqrt(base);
    T result = 1;
    for (int rest = power; rest > 1; rest >>= 1) {
      if (rest & 1) result *= base;
      base *= base;
    }
    return result * base;
  }

  struct Fold : FoldDefaults {
    const InversePowers& self;
    const Task& task;
    const OwnClusters own;
    T smallest[R];
    double total[R] = {};

    INLINE Fold(const InversePowers& self, const Plan&, const Task& task)
        : self(self), task(task), own(self.clusters, task) {
      EACH (r, R) smallest[r] = self.smallest[task.slot + r * WARP];
    }
    INLINE T absent() const { return infinity(); }

    INLINE void take(int j, T (&raw)[R][C]) {
      own.hide_others(self.clusters + j, raw);
      const Pack<C, T> weights = load<C>(self.weights + j);
      EACH (r, R) {
        const T before = smallest[r];
        EACH (c, C)
          if (raw[r][c] > 0) smallest[r] = fmin(smallest[r], raw[r][c]);
        if (smallest[r] < before) total[r] *= self.term(smallest[r], before);
        EACH (c, C) total[r] += weights.at[c] * self.term(smallest[r], raw[r][c]);
      }
    }

    INLINE void finish() {
      EACH (r, R) {
        self.smallest[task.slot + r * WARP] = smallest[r];
        self.sums[task.slot + r * WARP] = total[r];
      }
    }
  };
};
