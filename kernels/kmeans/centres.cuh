// What the k-means kernels share. A warp owns a group of 32 R rows, and thread `lane` its rows lane, lane + 32, ...
// Settings: R, C (centres in a register tile), D (the feature count if the rows stay in registers, or 0).
#include "common/base.cuh"

constexpr int GROUP = WARP * R;

// Mirrors gpuclust/_engine/centres.py.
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

// Each lane computes `f(lane)`, and all of them see the results. On the host a thread computes all 32 itself.
#ifdef __CUDA_ARCH__
struct EveryLane {
  double own;
  template <class F>
  INLINE EveryLane(F f) : own(f(this_lane())) {}
  INLINE double operator[](int lane) const { return __shfl_sync(~0u, own, lane); }
};
template <class F>
INLINE unsigned lanes_where(F f) {
  return __ballot_sync(~0u, f(this_lane()));
}
template <class F, class Join>
INLINE auto join_lanes(F f, Join join) {
  auto value = f(this_lane());
  EACH (step, 5) value = join(value, __shfl_xor_sync(~0u, value, 1 << step));
  return value;
}
// *total = the sum of the lanes' parts.
INLINE void store_sum(double* total, double part) {
  part = join_lanes([&](int) { return part; }, [](double a, double b) { return a + b; });
  if (this_lane() == 0) *total = part;
}
INLINE int lowest_bit(unsigned word) { return __ffs(word) - 1; }
#else
struct EveryLane {
  double all[WARP];
  template <class F>
  EveryLane(F f) {
    EACH (lane, WARP) all[lane] = f(lane);
  }
  double operator[](int lane) const { return all[lane]; }
};
template <class F>
inline unsigned lanes_where(F f) {
  unsigned word = 0;
  EACH (lane, WARP) word |= unsigned(f(lane)) << lane;
  return word;
}
template <class F, class Join>
inline auto join_lanes(F f, Join join) {
  auto value = f(0);
  EACH (lane, WARP - 1) value = join(value, f(lane + 1));
  return value;
}
inline void store_sum(double* total, double part) { *total = this_lane() ? *total + part : part; }
inline int lowest_bit(unsigned word) { return __builtin_ctz(word); }
#endif

template <class F>
INLINE T highest_lane(F f) {
  return join_lanes(f, [](T a, T b) { return fmax(a, b); });
}

// This thread's rows of a group, and their squared distances to any points.
struct OwnRows {
  static constexpr int V = D % 4 == 0 ? 4 : D % 2 == 0 ? 2 : 1;
  const T* const values;
  const int d;
  Pack<R, T> held[D ? D : 1];

  INLINE OwnRows(const Groups& groups, int64 group) : values(groups.address(group, this_lane(), 0)), d(groups.width()) {
    if constexpr (D > 0) EACH (f, D) held[f] = load<R>(values + f * GROUP);
  }

  // `aligned` says that the points may be fetched V values at a time.
  template <bool aligned, int N>
  INLINE void measure(const T* const (&points)[N], T (&raw)[N][R]) const {
    EACH (c, N)
      EACH (r, R) raw[c][r] = 0;
    const auto add = [&](int c, const Pack<R, T>& a, T b) {
      EACH (r, R) raw[c][r] = fma(a.at[r] - b, a.at[r] - b, raw[c][r]);
    };
    if constexpr (D > 0) {
      constexpr int STEP = aligned ? V : 1;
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
  const int d = groups.width(), lane = this_lane();
  const int64 begin = groups.ordered ? bounds[group] : group * GROUP;
  const int64 end = groups.ordered ? bounds[group + 1] : min(begin + GROUP, int64(groups.n_rows));
  const auto row_at = [&](int place) {
    const int64 at = min(begin + place, end - 1);
    return groups.ordered ? order[at] : at;
  };
  const auto fetch = [&](int lane, int f) {
    Pack<R, T> values;
    EACH (r, R) values.at[r] = data[row_at(lane + r * WARP) * d + f];
    return values;
  };
  EACH (r, R) {
    const int place = lane + r * WARP, slot = group * GROUP + place, row = row_at(place);
    groups.rows[slot] = begin + place < end ? row : -1;
    if (begin + place < end) groups.slots[row] = slot;
  }
  _Pragma("unroll 4") for (int f = 0; f < d; ++f) {
    *reinterpret_cast<Pack<R, T>*>(groups.address(group, lane, f)) = fetch(lane, f);
    if (!groups.ordered) continue;
    EACH (side, 2) {
      const T sign = side ? 1 : -1;
      const T top = highest_lane([&](int lane) {
        const Pack<R, T> values = fetch(lane, f);
        T top = sign * values.at[0];
        EACH (r, R) top = fmax(top, sign * values.at[r]);
        return top;
      });
      if (lane == 0) groups.boxes[2 * (group * d + f) + side] = sign * top;
    }
  }
}
