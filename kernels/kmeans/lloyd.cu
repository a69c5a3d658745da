// A round of Lloyd's algorithm is `assign`, then `average`. Each kernel says what a thread owns.
#include "kmeans/groups.cuh"

#pragma from gpuclust._engine.kmeans.structs import SETTLED

// What one round leaves behind.
struct Progress {
  int64 shift;  // The sum of the squared shifts of the centres, where SETTLED is the tolerance.
  int64 n_empty;
};

// This mirrors Lloyd in gpuclust/_engine/kmeans/structs.py, which explains the fields.
struct Lloyd {
  T* centres;
  T* transposed;
  int* labels;
  T* raw;
  const double* weights;
  int64* totals;  // [centre][word][feature][copy]: the lanes of a warp add to adjacent copies
  int64* progress;
  double unit;
  double word_size;
  double per_shift;
  int n_clusters;
  int stride;
  int n_words;
  int n_copies;
  int weighted;
  int narrow;
  int frozen;

  INLINE Progress& progress_of(int round) const { return reinterpret_cast<Progress*>(progress)[round]; }
  INLINE bool runs(int round) const {
    return round == 0 || (progress_of(round - 1).shift > SETTLED && progress_of(round - 1).n_empty == 0);
  }
  INLINE int64* total(int64 centre, int word, int column, int d) const {
    return totals + ((centre * n_words + word) * (d + 1) + column) * n_copies;
  }
};

// Gives the row in `slot` a new label, and moves its words from the old cluster's totals to the new one's.
INLINE void move(const Groups& groups, const Lloyd& state, int slot, int old, int label) {
  state.labels[slot] = label;
  const int d = groups.width();
  const int row = groups.rows[slot];
  const int copy = threadIdx.x & (state.n_copies - 1);
  if (row < 0 || state.n_words == 0) return;
  const T* values = groups.address(slot / GROUP, slot % WARP, 0) + slot % GROUP / WARP;
  int64* const to = state.total(label, 0, 0, d) + copy;
  int64* const from = state.total(max(old, 0), 0, 0, d) + copy;
  const auto transfer = [&](int column, double rest) {
    int64 at = int64(column) * state.n_copies;
    for (int word = 0; word < state.n_words && rest != 0; ++word, at += int64(d + 1) * state.n_copies) {
      const double whole = rint(rest);
      if (whole != 0) add_atomically(to + at, int64(whole));
      if (whole != 0 && old >= 0) add_atomically(from + at, -int64(whole));
      rest = (rest - whole) * state.word_size;
    }
  };
  const double weight = state.weights ? state.weights[row] : 1.0;
  transfer(d, weight * state.word_size);
  _Pragma("unroll 4") for (int f = 0; f < d; ++f) {
    const double value = values[int64(f) * GROUP] * state.unit;
    const double product = weight * value;
    transfer(f, product);
    if (state.weights) transfer(f, fma(weight, value, -product));  // This is what the rounding left out.
  }
}

// The centres that may be nearest to a row of the group, rising. The lanes test 32 of them at a time against the box.
struct Candidates {
  const Groups& groups;
  const Lloyd& state;
  const T* box;
  T reach;
  int first = -WARP;
  unsigned pending = 0;

  INLINE bool within_reach(int centre) const {
    const int d = groups.width();
    T near = 0;
    _Pragma("unroll 16") for (int f = 0; f < d; ++f) {
      const Pack<2, T> side = load<2>(box + 2 * f);
      const T value = state.transposed[int64(f) * state.stride + centre];
      const T gap = fmin(fmax(value, side.at[0]), side.at[1]) - value;
      near = fma(gap, gap, near);
    }
    return near <= reach;
  }

  // Returns the next candidate, or -1 after the last.
  INLINE int next() {
    while (!pending) {
      if (first + WARP >= state.n_clusters) return -1;
      first += WARP;
      pending = ~0u >> max(first + WARP - state.n_clusters, 0);
      if (reach < infinity()) pending &= __ballot_sync(~0u, within_reach(first + this_lane()));
    }
    const int centre = first + __ffs(pending) - 1;
    pending &= pending - 1;
    return centre;
  }
};

// A warp owns one group.
KERNEL assign(const Groups groups, const Lloyd state, int64 first_group, int64 end_group, int round) {
  const int64 group = first_group + thread_index() / WARP;
  if (group >= end_group || !state.runs(round)) return;
  const int d = groups.width();
  const int slot = group * GROUP + this_lane();
  const OwnRows rows(groups, group);
  T best[R];
  int label[R], old[R];
  EACH (r, R) {
    best[r] = infinity();
    label[r] = 0;
    old[r] = state.labels[slot + r * WARP];
  }

  Candidates candidates{groups, state, groups.boxes + 2 * group * d, infinity()};
  const int known = groups.ordered ? state.labels[group * GROUP] : -1;
  if (any_lane(known >= 0)) {  // The vote holds lane 0 back from changing that label until all have read it.
    const T* const point[1] = {state.centres + int64(known) * d};
    T raw[1][R];
    rows.measure<true>(point, raw);
    T farthest = 0;
    EACH (r, R) farthest = fmax(farthest, raw[0][r]);
    candidates.reach = highest_of_lanes(farthest);
  }
  for (int centre; (centre = candidates.next()) >= 0;) {
    int numbers[C];
    const T* points[C];
    EACH (c, C) {
      if (c > 0) centre = max(centre, candidates.next());  // A short tile repeats its last centre.
      numbers[c] = centre;
      points[c] = state.centres + int64(centre) * d;
    }
    T raw[C][R];
    rows.measure<true>(points, raw);
    EACH (c, C)
      EACH (r, R)
        if (raw[c][r] < best[r]) {
          best[r] = raw[c][r];
          label[r] = numbers[c];
        }
  }
  EACH (r, R) state.raw[slot + r * WARP] = best[r];
  EACH (r, R)
    if (label[r] != old[r]) move(groups, state, slot + r * WARP, old[r], label[r]);
}

// A thread owns one of the listed rows.
KERNEL relabel(const Groups groups, const Lloyd state, const int* slots, const int* labels, int64 count) {
  const int64 i = thread_index();
  if (i < count) move(groups, state, slots[i], state.labels[slots[i]], labels[i]);
}

// A total as the sum of a high and a low float, in units of its first word.
struct Total {
  double high = 0;
  double low = 0;

  INLINE Total(const Lloyd& state, int centre, int column, int d) {
    const double down = 1 / state.word_size;
    for (int word = state.n_words - 1; word >= 0; --word) {
      const int64* copies = state.total(centre, word, column, d);
      uint64 sum = 0;
      _Pragma("unroll 8") for (int copy = 0; copy < state.n_copies; ++copy) sum += copies[copy];
      // This is Knuth's two-sum, which finds the rounding error of a + b exactly.
      const double a = high * down;
      const double b = double(int64(sum));
      high = a + b;
      const double share = high - a;
      low = low * down + ((a - (high - share)) + (b - share)) + double(int64(sum) - int64(b));
    }
  }
};

// A thread owns one feature of one centre.
KERNEL average(const Lloyd state, int d, int round) {
  const int64 i = thread_index();
  if (i >= int64(state.n_clusters) * d || !state.runs(round)) return;
  const int centre = i / d;
  const int f = i % d;
  const Total weight(state, centre, d, d);
  const Total sum(state, centre, f, d);
  Progress& progress = state.progress_of(round);
  if (weight.high == 0 && f == 0) add_atomically(&progress.n_empty, 1);
  if (weight.high == 0 || state.frozen) return;
  const double quotient = sum.high / weight.high;
  const double remainder = fma(-quotient, weight.high, sum.high) + sum.low - quotient * weight.low;
  const double exact = (quotient + remainder / weight.high) * (state.word_size / state.unit);
  const T mean = state.narrow ? T(float(exact)) : T(exact);
  if (mean == state.centres[i]) return;
  const double shift = double(mean) - double(state.centres[i]);
  state.centres[i] = state.transposed[int64(f) * state.stride + centre] = mean;
  add_atomically(&progress.shift, int64(fmin(shift * state.per_shift * shift, double(SETTLED))) + 1);
}
