// Merges one pair at a time. A single block, the team, runs the whole loop: its threads share each search and each
// row of the table, and thread 0 keeps the books between two barriers. On the host the team is one thread.
// Settings: THREADS.
#include "linkage/clusters.cuh"

constexpr int TREE_LEAF = 32;
constexpr int STEP_PAIRS = 1 << 10;

#ifdef __CUDA_ARCH__
constexpr int TEAM = THREADS;
#define SHARED __shared__
INLINE void barrier() { __syncthreads(); }

INLINE Bid best_of_warp(Bid bid) {
  _Pragma("unroll") for (int gap = WARP / 2; gap > 0; gap /= 2) {
    const Bid other{__shfl_xor_sync(~0u, bid.cost, gap), __shfl_xor_sync(~0u, bid.key, gap)};
    if (other.precedes(bid)) bid = other;
  }
  return bid;
}

// Every thread gets the best bid of all.
INLINE Bid best_of_team(Bid bid) {
  SHARED Bid bids[TEAM / WARP];
  bid = best_of_warp(bid);
  barrier();
  if (threadIdx.x % WARP == 0) bids[threadIdx.x / WARP] = bid;
  barrier();
  return best_of_warp(bids[threadIdx.x % (TEAM / WARP)]);
}
#else
constexpr int TEAM = 1;
#define SHARED
inline void barrier() {}
inline Bid best_of_team(Bid bid) { return bid; }
#endif

#define SHARE_OUT(i, begin, end) for (int i = (begin) + threadIdx.x; i < (end); i += TEAM)

// Mirrors gpuclust/_engine/merging/clusters.py.
struct Queue {
  int* ages;
  int64* partners;
  double* costs;
  int64* keys;
  int* winners;
  T* table;
  T* columns;
  T* boxes;
  const T* inverse_ranges;
  int* listed;
  int64* clock;
  int n_slots;
  int64 stride;
  int tree_size;
  int64 first_rank;
  int first_line;
  int tabled;
  int64 max_pairs;

  INLINE T* line(int slot) const { return table + (slot - first_line) * stride; }
  INLINE Bid bid_of(int slot) const { return {costs[slot], keys[slot]}; }

  INLINE void hold_tournament() const {
    SHARE_OUT (slot, 0, n_slots) winners[n_slots + slot] = slot;
    for (int level = tree_size / 2; level > 0; level /= 2) {
      barrier();
      SHARE_OUT (node, level, min(2 * level, n_slots)) {
        const int a = winners[2 * node], b = winners[2 * node + 1];
        winners[node] = bid_of(b).precedes(bid_of(a)) ? b : a;
      }
    }
  }

  INLINE void enter(int slot, int partner, Bid bid) const {
    partners[slot] = partner, costs[slot] = bid.cost, keys[slot] = bid.key;
    for (int node = n_slots + slot; node > 1; node /= 2) {
      const int rival = winners[node ^ 1];
      if (bid_of(rival).precedes(bid)) slot = rival, bid = bid_of(rival);
      winners[node / 2] = slot;
    }
  }
};

struct Team {
  const Clusters& clusters;
  const Queue& queue;
  static constexpr int BATCH = 8;  // loads from the table that a thread has in flight

  // The table's value for two slots. An empty second one reads whatever is near, which needs no branch.
  INLINE double entry(int a, int age, int b) const {
    const bool younger = queue.ages[b] > age && queue.ages[b] != NO_KEY;
    return queue.line(younger ? b : a)[younger ? a : b];
  }

  // The Lance-Williams update. Ward's table holds squared distances between centroids, as that method's does.
  INLINE void combine_rows(int kept, int gone) const {
    const int kept_age = queue.ages[kept], gone_age = queue.ages[gone];
    const double kept_part = clusters.part_of(kept, gone), gone_part = clusters.part_of(gone, kept);
    const double within = clusters.method >= WARD ? kept_part * gone_part * entry(kept, kept_age, gone) : 0;
    barrier();
    for (int begin = threadIdx.x; begin < queue.n_slots; begin += BATCH * TEAM) {
      double first[BATCH], second[BATCH];
      EACH (i, BATCH) {
        const int j = begin + i * TEAM < queue.n_slots ? begin + i * TEAM : begin;
        first[i] = entry(kept, kept_age, j), second[i] = j == kept ? 0 : entry(gone, gone_age, j);
      }
      EACH (i, BATCH) {
        const double mean = first[i] == second[i] ? first[i] : kept_part * first[i] + gone_part * second[i];
        const double value = clusters.method == COMPLETE ? fmax(first[i], second[i]) : mean - within;
        if (begin + i * TEAM < queue.n_slots) queue.line(kept)[begin + i * TEAM] = T(value);
      }
    }
  }

  // Copies a new centre to the columns, and widens the boxes above it.
  INLINE void move(int slot) const {
    const int64 d = clusters.n_features;
    SHARE_OUT (k, 0, d) {
      const T value = queue.columns[k * queue.stride + slot] = clusters.centres[slot * d + k];
      for (int node = (queue.tree_size + slot) / TREE_LEAF; node > 0; node /= 2) {
        T* const side = queue.boxes + 2 * (node * d + k);
        if (side[0] <= value && value <= side[1]) break;
        side[0] = fmin(side[0], value), side[1] = fmax(side[1], value);
      }
    }
  }

  INLINE T to_centre(int slot, int other) const {
    const T* const centre = clusters.centres + int64(slot) * clusters.n_features;
    T raw = 0;
    _Pragma("unroll 8") for (int k = 0; k < clusters.n_features; ++k)
      raw = clusters.add(raw, queue.columns[k * queue.stride + other] - centre[k]);
    return raw;
  }

  INLINE T to_box(int slot, int node) const {
    const int64 d = clusters.n_features;
    T raw = 0;
    _Pragma("unroll 4") for (int k = 0; k < d; ++k) {
      const T value = clusters.centres[slot * d + k];
      const Pack<2, T> side = load<2>(queue.boxes + 2 * (node * d + k));
      raw = clusters.add(raw, value - fmin(fmax(value, side.at[0]), side.at[1]));
    }
    return raw;
  }

  // Whether a thread may measure the members of two clusters. If not, the run is over.
  INLINE bool affords(int a, int b) const {
    if (!clusters.listed) return true;
    const int64 pairs = int64(clusters.sizes[clusters.names[a]]) * clusters.sizes[clusters.names[b]];
    if (pairs > queue.max_pairs) queue.clock[1] = 1;
    if (pairs >= STEP_PAIRS / WARP) add_atomically(queue.clock + 2, pairs);
    return pairs <= queue.max_pairs;
  }

  // Each search gives the cost and label of the cheapest older cluster.
  INLINE Bid search_table(int slot) const {
    const int age = queue.ages[slot], end = min(age, queue.n_slots);
    Bid best{infinity(), NO_PAIR};
    for (int begin = threadIdx.x; begin < end; begin += BATCH * TEAM) {
      T raw[BATCH];
      EACH (i, BATCH) raw[i] = queue.line(slot)[min(begin + i * TEAM, end - 1)];
      EACH (i, BATCH) {
        const int j = min(begin + i * TEAM, end - 1);
        if (queue.ages[j] >= age) continue;
        const double cost = clusters.cost_from(raw[i], slot, j);
        if (cost <= best.cost && Bid{cost, clusters.label_of(j)}.precedes(best)) best = {cost, clusters.label_of(j)};
      }
    }
    return best_of_team(best);
  }

  // The nearest centre among the slots around this one gives a bound. The team then descends the box tree five levels
  // at a time, listing the nodes that the bound leaves open.
  INLINE Bid search_centres(int slot) const {
    SHARED int counts[2];
    const int age = queue.ages[slot], end = min(age, queue.n_slots);
    Bid best{infinity(), NO_PAIR};
    SHARE_OUT (j, max(slot - THREADS / 2, 0), min(slot + THREADS / 2, end))
      if (queue.ages[j] < age) {
        const Bid bid{to_centre(slot, j) / (clusters.inverses[slot] + clusters.inverses[j]), j};
        if (bid.precedes(best)) best = bid;
      }
    best = best_of_team(best);
    if (best.key != NO_PAIR && !affords(slot, best.key)) return {infinity(), NO_PAIR};
    if (best.key != NO_PAIR) best = {clusters.cost_of(slot, best.key, infinity()), clusters.label_of(best.key)};
    const int known = best.key & NO_KEY;
    const T margin = clusters.margin_of(slot);
    const Limit first_limit = clusters.limit(slot, best.cost, margin);
    Limit limit = first_limit;

    int size = queue.tree_size, count = 1, side = 0;
    const auto node_at = [&](int place) { return size == queue.tree_size ? 1 : list(side)[place]; };
    while (size > TREE_LEAF) {
      const int child_size = max(size / (size == queue.tree_size ? THREADS : WARP), TREE_LEAF);
      const int fan = size / child_size;
      if (threadIdx.x == 0) counts[!side] = 0;
      barrier();
      SHARE_OUT (i, 0, count * fan) {
        const int node = node_at(i / fan) * fan + i % fan;
        if (node * child_size - queue.tree_size < end &&
            limit.admits(to_box(slot, node), queue.inverse_ranges[2 * node + 1]))
          list(!side)[atomicAdd(counts + !side, 1)] = node;
      }
      barrier();
      size = child_size, side = !side, count = counts[side];
    }
    SHARE_OUT (i, 0, count * TREE_LEAF) {
      const int j = node_at(i / TREE_LEAF) * TREE_LEAF - queue.tree_size + i % TREE_LEAF;
      if (j == known || queue.ages[j] >= age) continue;
      const T raw = to_centre(slot, j), inverse = clusters.inverses[j];
      // The end of a run must not depend on which thread gets which leaf.
      if (!first_limit.admits(raw, inverse) || !affords(slot, j) || !limit.admits(raw, inverse)) continue;
      const Bid bid{clusters.cost_of(slot, j, best.cost), clusters.label_of(j)};
      if (bid.precedes(best)) best = bid, limit = clusters.limit(slot, bid.cost, margin);
    }
    return best_of_team(best);
  }

  INLINE int* list(int side) const { return queue.listed + side * (queue.tree_size / TREE_LEAF); }
};

// Takes steps until the clock shows `last_age`. Each is a search, after a merge if the cheapest pair is sure.
KERNEL merge_in_turn(const Clusters clusters, const Queue queue, int64 last_age, int64 n_steps) {
  if (threadIdx.x >= TEAM) return;
  const Team team{clusters, queue};
  int64 clock = *queue.clock;
  if (threadIdx.x == 0) queue.clock[2] = 0;
  queue.hold_tournament();
  for (int64 step = 0; step < n_steps; ++step) {
    barrier();
    const volatile int64* const news = queue.clock;
    if (news[1] || news[2] > n_steps * STEP_PAIRS * TEAM) break;
    int a = queue.winners[1];
    const int b = queue.partners[a];
    if (clock == last_age || b < queue.first_line) {
      if (threadIdx.x == 0) queue.clock[1] = 1;
      break;
    }
    if (b != a && queue.ages[b] < max(queue.ages[a], queue.n_slots)) {
      const int kept = clusters.kept_of(a, b), gone = a + b - kept;
      if (queue.tabled) team.combine_rows(kept, gone);
      barrier();
      if (threadIdx.x == 0) {
        const int64 rank = clusters.method < CENTROID ? queue.keys[a] : queue.first_rank + clock;
        clusters.unite(kept, gone, {queue.costs[a], rank});
        queue.ages[kept] = clock, queue.ages[gone] = NO_KEY;
        queue.enter(gone, gone, {infinity(), NO_PAIR});
      }
      barrier();
      if (!queue.tabled) team.move(kept), barrier();
      a = kept, ++clock;
    }
    const Bid best = queue.tabled ? team.search_table(a) : team.search_centres(a);
    if (threadIdx.x == 0) {
      const int partner = best.key == NO_PAIR ? a : best.key & NO_KEY;
      queue.enter(a, partner, {best.cost, partner == a ? NO_PAIR : clusters.key_of(a, partner)});
    }
  }
  if (threadIdx.x == 0) *queue.clock = clock;
}
