// The k best columns for each row, sorted; ties go to the lower key.
// Macros: HELD, the length of a list kept in registers, or 0 for a heap kept in the result.
#include "sweep/sweep.cuh"

struct Neighbor {
  T raw;
  int key;
  INLINE bool operator<(const Neighbor& other) const {
    if constexpr (sizeof(T) == 4)  // one comparison of 64 bits is cheaper than three of 32
      return (bits_of(raw) << 32 | unsigned(key)) < (bits_of(other.raw) << 32 | unsigned(other.key));
    return raw < other.raw || (raw == other.raw && key < other.key);
  }
};

#if HELD
// Right-aligned, so that the worst entry is in a fixed register. The unused entries precede every real one.
struct NeighborList {
  Neighbor entries[HELD];
  INLINE void start(T*, int*, int k) {
    EACH (i, HELD) entries[i] = i < HELD - k ? Neighbor{0, 0} : Neighbor{LARGEST, NO_KEY};
  }
  INLINE Neighbor worst() const { return entries[HELD - 1]; }
  INLINE void insert(Neighbor entry) {
    bool precedes = true;
    _Pragma("unroll") for (int i = HELD - 1; i > 0; --i) {
      const bool goes_on = entry < entries[i - 1];
      entries[i] = goes_on ? entries[i - 1] : precedes ? entry : entries[i];
      precedes = goes_on;
    }
    if (precedes) entries[0] = entry;
  }
  INLINE void finish(T* raws, int* keys, int k) const {
    EACH (i, HELD) {
      const int place = i - (HELD - k);
      if (place < 0) continue;
      raws[place] = entries[i].raw;
      keys[place] = entries[i].key;
    }
  }
};
#else
// A heap with the worst entry on top. `finish` sorts it in place.
struct NeighborList {
  T* raws;
  int* keys;
  int size;
  Neighbor top;
  INLINE Neighbor get(int i) const { return {raws[i], keys[i]}; }
  INLINE void put(int i, Neighbor entry) {
    raws[i] = entry.raw;
    keys[i] = entry.key;
  }
  INLINE void start(T* own_raws, int* own_keys, int k) {
    raws = own_raws;
    keys = own_keys;
    size = k;
    top = {LARGEST, NO_KEY};
    for (int i = 0; i < k; ++i) put(i, top);
  }
  INLINE Neighbor worst() const { return top; }
  INLINE void insert(Neighbor entry) {
    int hole = 0;
    for (int child = 1; child < size; child = 2 * hole + 1) {
      if (child + 1 < size && get(child) < get(child + 1)) ++child;
      if (!(entry < get(child))) break;
      put(hole, get(child));
      hole = child;
    }
    put(hole, entry);
    top = get(0);
  }
  INLINE void finish(T*, int*, int) {
    while (--size > 0) {
      const Neighbor last = get(size);
      put(size, top);
      insert(last);
    }
  }
};
#endif

struct KNearest {
  const int* keys;
  const int* key_ranges;
  T* best;
  int* best_keys;
  int k;

  struct Fold : FoldDefaults {
    const KNearest& self;
    const Task& task;
    NeighborList lists[R];

    INLINE int64 place(int r) const { return (task.slot + r * WARP) * self.k; }
    INLINE Fold(const KNearest& self, const Plan&, const Task& task) : self(self), task(task) {
      EACH (r, R) lists[r].start(self.best + place(r), self.best_keys + place(r), self.k);
    }
    INLINE T absent() const { return infinity(); }
    INLINE bool wants(int r, int node, T near) const {
      return Neighbor{near, self.key_ranges[2 * node]} < lists[r].worst();
    }
    INLINE bool doubts(int r, int, T low, T) const { return low <= lists[r].worst().raw; }

    // Nearest first, so that lanes insert together whichever column each needs, and one copy of the insertion serves.
    INLINE void take(int j, T (&raw)[R][C]) {
      EACH (r, R)
        for (T low; (low = lowest(raw[r])) <= lists[r].worst().raw;) {
          int column = 0;
          EACH (c, C) column = raw[r][c] == low ? c : column;
          EACH (c, C) raw[r][c] = c == column ? infinity() : raw[r][c];
          const Neighbor entry{low, self.keys[j + column]};
          if (entry < lists[r].worst()) lists[r].insert(entry);
        }
    }

    INLINE void finish() {
      EACH (r, R) lists[r].finish(self.best + place(r), self.best_keys + place(r), self.k);
    }
  };
};

// Only the CPU has other code for long lists. Here HELD makes that choice.
using ManyNearest = KNearest;
