// Finds the cheapest other cluster for each row. A thread owns R rows. The sweep's distances, between rounded centres,
// only admit candidates, whose exact costs the thread then works out. Ties go to the lower label, so slices merge in
// any order.
#include "linkage/clusters.cuh"
#include "sweep/sweep.cuh"

#pragma from gpuclust._engine.linkage.reducers import TIGHT_BOUNDS

struct Partners {
  Clusters clusters;
  const int64* slots;
  const T* inverse_ranges;
  double* best;
  int64* found;

  struct Fold : FoldDefaults {
    const Partners& self;
    const Task& task;
    Limit limit[R];

    INLINE Fold(const Partners& self, const Plan&, const Task& task) : self(self), task(task) {
      EACH (r, R) limit[r] = task.row(r) < task.end_row ? Limit{1, infinity()} : Limit{0, -1};
    }
    INLINE T absent() const { return T(reinterpret<float>(0x7fc00000u)); }  // No limit admits a NaN.
    INLINE bool wants(int r, int node, T near) const {
      return limit[r].admits(near, self.inverse_ranges[2 * node + 1]);
    }

    INLINE bool doubts(int r, int j, T low, T high) const {
      return high > low * T(TIGHT_BOUNDS) && limit[r].admits(low, self.clusters.inverses[j]);
    }

    // Costs are rarely needed, so the best so far waits in memory and leaves the registers to the tile.
    INLINE void consider(int r, int other) {
      const Clusters& clusters = self.clusters;
      const int slot = self.slots[task.row(r)];
      if (slot == other) return;
      const int64 at = task.slot + r * WARP;
      const KeyedCost offer{clusters.cost_of(slot, other, self.best[at]), clusters.label_of(other)};
      if (!offer.precedes({self.best[at], self.found[at]})) return;
      self.best[at] = offer.cost;
      self.found[at] = offer.key;
      limit[r] = clusters.limit_for(slot, offer.cost);
    }

    INLINE void take(int j, T (&raw)[R][C]) {
      const Pack<C, T> inverses = load<C>(self.clusters.inverses + j);
      bool close = false;
      EACH (r, R)
        EACH (c, C) close |= limit[r].admits(raw[r][c], inverses.at[c]);
      if (!close) return;
      EACH (r, R)
        for (;;) {  // The nearest comes first, since it may rule out the rest.
          int pick = -1;
          T nearest = infinity();
          EACH (c, C)
            if (raw[r][c] < nearest && limit[r].admits(raw[r][c], inverses.at[c])) {
              nearest = raw[r][c];
              pick = c;
            }
          if (pick < 0) break;
          EACH (c, C)
            if (c == pick) raw[r][c] = absent();
          consider(r, j + pick);
        }
    }
  };
};
