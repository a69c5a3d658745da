// Unites the sets of every two rows within the radius. Which thread wins a race changes the forest, not the sets.
#include "density/sets.cuh"
#include "sweep/sweep.cuh"

struct Components {
  int* parents;
  const int* keys;
  const int* root_ranges;
  T radius;

  struct Fold : FoldDefaults {
    const Components& self;
    int mine[R];  // a member of the row's set that was its root when last seen, or -1

    INLINE Fold(const Components& self, const Plan&, const Task& task) : self(self) {
      EACH (r, R) mine[r] = task.row(r) < task.end_row ? self.parents[task.row(r)] : -1;
    }
    INLINE T absent() const { return infinity(); }
    INLINE bool doubts(int, int, T low, T high) const { return low <= self.radius && high > self.radius; }

    INLINE bool wants(int r, int node, T near) {
      if (near > self.radius || mine[r] < 0) return false;
      const Pack<4, int> range = load<4>(self.root_ranges + 4 * int64(node));
      const int low = range.at[0], high = range.at[3];
      if (low != high) return low < high;
      if (low == mine[r]) return false;
      mine[r] = root_of(self.parents, mine[r]);
      return root_of(self.parents, low) != mine[r];
    }

    INLINE void take(int j, T (&raw)[R][C]) {
      bool close = false;
      EACH (r, R) close |= lowest(raw[r]) <= self.radius;
      if (!close) return;
      const Pack<C, int> above = load<C>(self.parents + j);  // even a stale parent is in its column's set
      EACH (r, R) {
        unsigned edges = 0;
        EACH (c, C) edges |= unsigned(raw[r][c] <= self.radius && above.at[c] >= 0 && above.at[c] != mine[r]) << c;
        for (edges = mine[r] < 0 ? 0 : edges; edges; edges &= edges - 1)
          mine[r] = unite(self.parents, self.keys, mine[r], j + __popc(~edges & (edges - 1)));
      }
    }
  };
};
