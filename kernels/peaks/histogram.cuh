// Counts the pairs below a bracket, and those inside it by bit pattern; it also lists those while there is room.
// A thread owns R rows. gpuclust/_engine/peaks/reducers.py describes the fields.
#include "sweep/sweep.cuh"

struct Histogram {
  const int64* weights;
  const int64* cumulative;
  int64* bins;
  int64* tallies;  // pairs below the bracket; entries offered to the list
  T* listed;
  int64* listed_weights;
  int64 room;
  T low;
  T high;
  int shift;
  static constexpr int weighted = WEIGHTED;

  struct Fold : FoldDefaults {
    static constexpr bool takes_whole_boxes = true;
    const Histogram& self;
    int64 row_weight[R];
    int64 below = 0;
    int64 bin = 0;  // A run of pairs in one bin costs one atomic addition, which matters when many distances tie.
    int64 in_bin = 0;

    INLINE Fold(const Histogram& self, const Plan&, const Task& task) : self(self) {
      EACH (r, R) row_weight[r] = weighted ? self.weights[task.row(r)] : 1;
    }
    INLINE T absent() const { return infinity(); }
    INLINE bool wants(int, int, T near) const { return near <= self.high; }
    INLINE bool doubts(int, int, T low, T high) const { return low <= self.high && high >= self.low; }
    INLINE bool covers(T far) const { return far < self.low; }
    INLINE void take_whole_box(int r, int begin, int end) {
      below += row_weight[r] * (weighted ? self.cumulative[end] - self.cumulative[begin] : end - begin);
    }

    INLINE void count(T raw, int64 weight) {
      const int64 next = (bits_of(raw) - bits_of(self.low)) >> self.shift;
      if (next != bin) {
        if (in_bin) add_atomically(self.bins + bin, in_bin);
        bin = next;
        in_bin = 0;
      }
      in_bin += weight;
      if (self.room == 0) return;
      const int64 place = add_atomically(self.tallies + 1, 1);
      if (place >= self.room) return;
      self.listed[place] = raw;
      self.listed_weights[place] = weight;
    }

    INLINE void take(int j, T (&raw)[R][C]) {
      EACH (r, R) {
        int under = 0;
        EACH (c, C)
          if (bits_of(raw[r][c]) < bits_of(self.low)) {  // `low` may be subnormal, which floats compare as zero
            if constexpr (weighted) below += row_weight[r] * self.weights[j + c];
            ++under;
            raw[r][c] = infinity();
          }
        if constexpr (!weighted) below += under;
        for (T low; (low = lowest(raw[r])) <= self.high;) {
          int64 weight = 0;
          EACH (c, C)
            if (raw[r][c] == low) {
              weight += weighted ? self.weights[j + c] : 1;
              raw[r][c] = infinity();
            }
          count(low, row_weight[r] * weight);
        }
      }
    }

    INLINE void finish() {
      if (in_bin) add_atomically(self.bins + bin, in_bin);
      if (below) add_atomically(self.tallies, below);
    }
  };
};
