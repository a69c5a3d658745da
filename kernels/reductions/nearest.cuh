// The best column for each row under a rule. Ties go to the lower key, so slices merge in any order.
#include "sweep/sweep.cuh"
#pragma from gpuclust._engine.reductions.reducers import ANY, LOWER_KEY, OTHER_TAG, MUTUAL

struct Nearest {
  const int* keys;
  const int* row_tags;
  const int* column_tags;
  const int* key_ranges;
  const int* tag_ranges;
  T* best;
  int* best_keys;
  T radius;
  const T* row_cores;
  const T* column_cores;
  const T* core_ranges;
  static constexpr int rule = RULE;
  static constexpr int flat = FLAT;
  static constexpr bool needs_other_tag = rule == OTHER_TAG || rule == MUTUAL;

  struct Fold : FoldDefaults {
    const Nearest& self;
    const Task& task;
    T best[R];
    int best_key[R];
    T core[R];
    int tag[R];

    INLINE Fold(const Nearest& self, const Plan&, const Task& task) : self(self), task(task) {
      EACH (r, R) {
        best[r] = fmin(self.best[task.slot + r * WARP], self.radius);
        best_key[r] = NO_KEY;
        tag[r] = rule == ANY ? 0 : self.row_tags[task.row(r)];
        if constexpr (rule == MUTUAL) core[r] = self.row_cores[task.row(r)];
      }
    }
    INLINE T absent() const { return infinity(); }

    INLINE bool beats(int r, T raw, int key) const {
      if (rule == LOWER_KEY && key >= tag[r]) return false;
      return raw <= best[r] && (key < best_key[r] || (!flat && raw < best[r]));
    }

    INLINE bool wants(int r, int node, T near) const {
      if constexpr (needs_other_tag)
        if (self.tag_ranges[2 * node] == tag[r] && self.tag_ranges[2 * node + 1] == tag[r]) return false;
      if constexpr (rule == MUTUAL) near = fmax(fmax(near, self.core_ranges[2 * node]), core[r]);
      return beats(r, near, self.key_ranges[2 * node]);
    }

    INLINE bool doubts(int r, int j, T low, T high) const {
      bool close = low <= best[r];
      if constexpr (flat) close &= high > best[r] && self.keys[j] < best_key[r];
      if constexpr (rule == LOWER_KEY) close &= self.keys[j] < tag[r];
      if constexpr (needs_other_tag) close &= self.column_tags[j] != tag[r];
      if constexpr (rule == MUTUAL) {
        // In float64, a tile of the columns' cores would spill registers. Leaving them out only doubts more pairs.
        const T cores = sizeof(T) == 8 ? core[r] : fmax(core[r], self.column_cores[j]);
        close &= cores <= best[r] && cores < high;
      }
      return close;
    }

    INLINE bool any_close(const T (&raw)[R][C]) const {
      bool close = false;
      EACH (r, R) close |= lowest(raw[r]) <= best[r];
      return close;
    }

    INLINE void take(int j, T (&raw)[R][C]) {
      if (!any_close(raw)) return;
      if constexpr (rule == MUTUAL) {
        const Pack<C, T> cores = load<C>(self.column_cores + j);
        EACH (r, R)
          EACH (c, C) raw[r][c] = fmax(fmax(raw[r][c], cores.at[c]), core[r]);
        // This second test keeps the compiler from loading the keys and tags beside the cores, which would spill.
        if (!any_close(raw)) return;
      }
      const Pack<C, int> keys = load<C>(self.keys + j);
      const Pack<C, int> tags = needs_other_tag ? load<C>(self.column_tags + j) : keys;
      EACH (r, R)
        EACH (c, C)
          if (beats(r, raw[r][c], keys.at[c]) && !(needs_other_tag && tags.at[c] == tag[r])) {
            if constexpr (!flat) best[r] = raw[r][c];
            best_key[r] = keys.at[c];
          }
    }

    INLINE void finish() {
      EACH (r, R) self.best[task.slot + r * WARP] = best[r];
      EACH (r, R) self.best_keys[task.slot + r * WARP] = best_key[r];
    }
  };
};
