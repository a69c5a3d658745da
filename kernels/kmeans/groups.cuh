// The packed rows of k-means. A warp owns a group of 32 R rows, and thread `lane` its rows lane, lane + 32, ...
// Settings: R, C (centres in a register tile), D (the feature count if the rows stay in registers, or 0).
#include "common/base.cuh"

constexpr int GROUP = WARP * R;

// This mirrors Groups in gpuclust/_engine/kmeans/structs.py, which explains the fields.
struct Groups {
  T* values;  // [group][feature][lane][R]
  T* boxes;
  int* rows;
  int* slots;
  int n_rows;
  int n_features;
  int n_groups;
  int ordered;

  INLINE int width() const { return D ? D : n_features; }
  INLINE T* address(int64 group, int lane, int feature) const {
    return values + ((group * width() + feature) * WARP + lane) * R;
  }
};

INLINE int this_lane() { return threadIdx.x % WARP; }

// Combines the values of all lanes in a fixed order, and gives every lane the result.
template <class V, class Join>
INLINE V join_lanes(V value, Join join) {
  EACH (step, 5) value = join(value, __shfl_xor_sync(~0u, value, 1 << step));
  return value;
}
INLINE double sum_of_lanes(double value) {
  return join_lanes(value, [](double a, double b) { return a + b; });
}
INLINE T highest_of_lanes(T value) {
  return join_lanes(value, [](T a, T b) { return fmax(a, b); });
}

// This thread's rows of a group, and their squared distances to any points.
struct OwnRows {
  static constexpr int WIDEST_LOAD = D % 4 == 0 ? 4 : D % 2 == 0 ? 2 : 1;
  const T* const values;
  const int d;
  Pack<R, T> held[D ? D : 1];

  INLINE OwnRows(const Groups& groups, int64 group) : values(groups.address(group, this_lane(), 0)), d(groups.width()) {
    if constexpr (D > 0) EACH (f, D) held[f] = load<R>(values + f * GROUP);
  }

  // `aligned` says that the points may be fetched WIDEST_LOAD values at a time.
  template <bool aligned, int N>
  INLINE void measure(const T* const (&points)[N], T (&raw)[N][R]) const {
    EACH (c, N)
      EACH (r, R) raw[c][r] = 0;
    const auto add = [&](int c, const Pack<R, T>& a, T b) {
      EACH (r, R) raw[c][r] = fma(a.at[r] - b, a.at[r] - b, raw[c][r]);
    };
    if constexpr (D > 0) {
      constexpr int STEP = aligned ? WIDEST_LOAD : 1;
      EACH (part, D / STEP)
        EACH (c, N) {
          const Pack<STEP, T> b = load<STEP>(points[c] + part * STEP);
          EACH (f, STEP) add(c, held[part * STEP + f], b.at[f]);
        }
    } else {
      _Pragma("unroll 4") for (int f = 0; f < d; ++f) {
        const Pack<R, T> a = load<R>(values + int64(f) * GROUP);
        EACH (c, N) add(c, a, points[c][f]);
      }
    }
  }
};

// A warp owns one group: it gathers the rows, and finds their box.
KERNEL pack_groups(const T* data, const int64* order, const int64* bounds, const Groups groups) {
  const int64 group = thread_index() / WARP;
  if (group >= groups.n_groups) return;
  const int d = groups.width();
  const int lane = this_lane();
  const int64 begin = groups.ordered ? bounds[group] : group * GROUP;
  const int64 end = groups.ordered ? bounds[group + 1] : min(begin + GROUP, int64(groups.n_rows));
  const auto row_at = [&](int place) {  // Padding repeats the last row.
    const int64 at = min(begin + place, end - 1);
    return groups.ordered ? order[at] : at;
  };
  EACH (r, R) {
    const int place = lane + r * WARP;
    const int slot = group * GROUP + place;
    const int row = row_at(place);
    const bool is_padding = begin + place >= end;
    groups.rows[slot] = is_padding ? -1 : row;
    if (!is_padding) groups.slots[row] = slot;
  }
  _Pragma("unroll 4") for (int f = 0; f < d; ++f) {
    Pack<R, T> values;
    EACH (r, R) values.at[r] = data[row_at(lane + r * WARP) * d + f];
    *reinterpret_cast<Pack<R, T>*>(groups.address(group, lane, f)) = values;
    if (!groups.ordered) continue;
    EACH (side, 2) {
      const T sign = side ? 1 : -1;  // The low side is the highest of the negated values.
      T top = sign * values.at[0];
      EACH (r, R) top = fmax(top, sign * values.at[r]);
      top = highest_of_lanes(top);
      if (lane == 0) groups.boxes[2 * (group * d + f) + side] = sign * top;
    }
  }
}
