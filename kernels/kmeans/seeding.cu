// A step of greedy k-means++ is `price_trials`, then `choose_seed`. All sums are taken in a fixed order.
#include "kmeans/groups.cuh"

// This mirrors Seeding in gpuclust/_engine/kmeans/structs.py, which explains the fields.
struct Seeding {
  const T* data;
  const double* weights;
  T* closest;
  double* potentials;
  const double* draws;
  int64* trials;
  int64* seeds;
  int n_trials;
  int n_tasks;
  int span;
  int weighted;
};

// A warp owns one task, a span of groups. It takes in the latest seed, and then prices the trials C at a time.
KERNEL price_trials(const Groups groups, const Seeding state, int step) {
  const int64 task = thread_index() / WARP;
  if (task >= state.n_tasks) return;
  const int d = groups.width();
  const int64* trials = state.trials + int64(step) * state.n_trials;
  for (int first = 0; first < state.n_trials; first += C) {
    const T* points[C + 1];
    EACH (c, C) points[c] = state.data + trials[min(first + c, state.n_trials - 1)] * d;
    points[C] = state.data + state.seeds[max(step - 1, 0)] * d;
    double sums[C] = {};
    for (int64 group = task * state.span; group < min((task + 1) * state.span, int64(groups.n_groups)); ++group) {
      T raw[C + 1][R];
      OwnRows(groups, group).measure<false>(points, raw);
      EACH (r, R) {
        const int64 row = group * GROUP + r * WARP + this_lane();
        if (row >= groups.n_rows) continue;
        const T closest = state.closest[row] = fmin(state.closest[row], raw[C][r]);
        const double weight = state.weights ? state.weights[row] : 1.0;
        EACH (c, C) sums[c] = fma(weight, double(fmin(closest, raw[c][r])), sums[c]);
      }
    }
    EACH (c, C) {
      if (first + c >= state.n_trials) continue;
      const double potential = sum_of_lanes(sums[c]);
      if (this_lane() == 0) state.potentials[int64(first + c) * state.n_tasks + task] = potential;
    }
  }
}

// Returns the last entry with a mass whose predecessors weigh at most `target`, and reduces that by their weight.
// Each turn cuts the range into one piece for each lane, and goes on with the piece that holds the target.
template <class Mass>
INLINE int64 find(int64 begin, int64 end, double& target, Mass mass) {
  while (end - begin > 1) {
    const int64 width = (end - begin + WARP - 1) / WARP;
    const int64 own_begin = begin + this_lane() * width;
    double own_part = 0;
    _Pragma("unroll 4") for (int64 i = own_begin; i < min(own_begin + width, end); ++i) own_part += mass(i);
    int chosen = 0;
    double passed = 0;
    double before = 0;
    EACH (lane, WARP) {
      const double part = __shfl_sync(~0u, own_part, lane);
      if (part > 0 && passed <= target) {
        chosen = lane;
        before = passed;
      }
      passed += part;
    }
    target -= before;
    begin += chosen * width;
    end = min(end, begin + width);
  }
  return begin;
}

// A warp owns one trial of the next step. Each finds the best trial of this one, and then draws its own row.
KERNEL choose_seed(const Groups groups, const Seeding state, int step) {
  const int64 own = thread_index() / WARP;
  const int64 line = int64(step) * state.n_trials;
  if (own >= state.n_trials) return;
  int best = 0;
  double lowest = 0;
  for (int trial = 0; trial < state.n_trials; ++trial) {
    const double* parts = state.potentials + int64(trial) * state.n_tasks;
    double own_part = 0;
    _Pragma("unroll 16") for (int task = this_lane(); task < state.n_tasks; task += WARP) own_part += parts[task];
    const double potential = sum_of_lanes(own_part);
    if (trial == 0 || potential < lowest) {
      best = trial;
      lowest = potential;
    }
  }
  const int d = groups.width();
  const int64 seed = state.trials[line + best];
  const int64 length = int64(state.span) * GROUP;
  const auto of_task = [&](int64 task) { return state.potentials[int64(best) * state.n_tasks + task]; };
  const auto of_row = [&](int64 row) {
    T raw = 0;
    _Pragma("unroll 16") for (int f = 0; f < d; ++f) {
      const T gap = state.data[row * d + f] - state.data[seed * d + f];
      raw = fma(gap, gap, raw);
    }
    return (state.weights ? state.weights[row] : 1.0) * fmin(raw, state.closest[row]);
  };
  double target = state.draws[line + own] * lowest;
  const int64 begin = find(0, state.n_tasks, target, of_task) * length;
  const int64 row = find(begin, min(begin + length, int64(groups.n_rows)), target, of_row);
  if (this_lane() == 0) state.trials[line + state.n_trials + own] = lowest > 0 ? row : seed;
  if (this_lane() == 0 && own == 0) state.seeds[step] = seed;
}
