// The steps of the neighbour graph of density peaks. A thread owns one list or one item, and blocks share nothing.
// gpuclust/_engine/peaks/structs.py describes the fields. Atomics act on integers only, so their order does not matter.
#include "common/base.cuh"
#pragma from gpuclust._engine.peaks.structs import HASH_FACTOR, LEVEL_FLOOR, LEVEL_UNIT, MAX_LOG_RATIO, MAX_PROBES
#pragma from gpuclust._engine.peaks.structs import SHARPEN, STRETCH, STRETCH_SLACK, TALLY_UNIT

struct FullLists {
  const int* items;
  const T* raws;
  const int* neighbors;
  int k;
  int root;

  INLINE double distance(int64 at) const { return root ? sqrt(raws[at]) : raws[at]; }
};

struct ShortLists {
  const int* items;
  int* neighbors;
  float* log_ratios;
  float* spreads;
  double* log_radii;
  int width;
};

struct Terms {
  const double* weights;
  double* plain;
  double* sharpened;
  int n_terms;
};

struct Ascent {
  const int64* levels;
  int64* parents;
  double* log_reaches;
  int* basins;
  int64* n_peaks;
  int n_links;
  double min_log_ratio;
};

struct BasinTables {
  int64* peaks;
  int64* levels;
  int64* sizes;
  int64* spreads;
  int64* pairs;
  int64* saddles;
  int64* overflow;
  int64 n_basins;
  int64 n_slots;

  INLINE void raise_saddle(int64 pair, int64 level) const {
    const uint64 start = uint64(pair) * HASH_FACTOR >> 32;
    for (int probe = 0; probe < MAX_PROBES; ++probe) {
      const int64 slot = (start + probe) & (n_slots - 1);
      const int64 held = atomicCAS((uint64*)pairs + slot, 0, pair);
      if (held == 0 || held == pair) {
        atomicMax((uint64*)saddles + slot, level - LEVEL_FLOOR);
        return;
      }
    }
    atomicOr((uint64*)overflow, 1);
  }
};

// Adds the amounts of a whole warp with one atomic, since every warp of the launch adds to the same total.
INLINE void add_for_warp(int64* total, int64 amount) {
  for (int gap = WARP / 2; gap > 0; gap /= 2) amount += __shfl_xor_sync(~0u, amount, gap);
  if (threadIdx.x % WARP == 0 && amount) add_atomically(total, amount);
}

KERNEL summarize(FullLists block, int64 count, int64 first, ShortLists lists, Terms terms, int64* tallies) {
  // Spare lanes repeat the last list and write nothing, because all lanes must take part in the shuffles.
  const bool is_spare = thread_index() >= count;
  const int64 place = is_spare ? count - 1 : thread_index();
  const int k = block.k;
  const int64 item = block.items[place];
  const int64 kept = (first + place) * lists.width;
  const double radius = block.distance(place * k + k - 1);
  double total_ratio = 0;
  double total_log_ratio = 0;
  double total_nearness = 1;
  double total_weight = terms.n_terms > 1 ? terms.weights[item] : 1;
  for (int rank = 0; rank < k; ++rank) {
    const int neighbor = block.neighbors[place * k + rank];
    const double distance = block.distance(place * k + rank);
    const double ratio = distance > 0 ? distance / radius : 0;
    const double log_ratio = fmin(-log(ratio), MAX_LOG_RATIO);
    add_for_warp(tallies + rank, is_spare ? 0 : int64(log_ratio * TALLY_UNIT + 0.5));
    total_ratio += ratio;
    total_log_ratio += log_ratio;
    if (terms.n_terms > 1) {
      total_nearness += 1 - ratio;
      total_weight += (1 - ratio) * terms.weights[neighbor];
    }
    if (rank < lists.width && !is_spare) {
      lists.neighbors[kept + rank] = neighbor;
      lists.log_ratios[kept + rank] = distance > 0 ? log_ratio : infinity();
    }
  }
  add_for_warp(tallies + k, !is_spare && block.distance(place * k) == 0);
  if (is_spare) return;
  lists.spreads[first + place] = total_log_ratio / max(k - 1, 1);
  lists.log_radii[item] = log(radius);
  terms.plain[item * terms.n_terms] = -log(radius * (total_ratio / k));
  if (terms.n_terms > 1) terms.plain[item * terms.n_terms + 1] = log(total_weight / total_nearness);
}

KERNEL sharpen(FullLists block, int64 count, Terms terms) {
  const int64 place = thread_index();
  if (place >= count) return;
  for (int term = 0; term < terms.n_terms; ++term) {
    const int64 at = int64(block.items[place]) * terms.n_terms + term;
    const double own = terms.plain[at];
    double excess = 0;
    for (int rank = 0; rank < block.k; ++rank)
      excess += own - terms.plain[int64(block.neighbors[place * block.k + rank]) * terms.n_terms + term];
    terms.sharpened[at] = own + SHARPEN * excess / (block.k + 1);
  }
}

KERNEL climb(ShortLists lists, int64 count, Ascent ascent) {
  const int64 place = thread_index();
  if (place >= count) return;
  const int item = lists.items[place];
  const int64 first = place * lists.width;
  int parent = item;
  for (int rank = 0; rank < ascent.n_links && parent == item; ++rank) {
    if (lists.log_ratios[first + rank] < ascent.min_log_ratio) break;
    const int neighbor = lists.neighbors[first + rank];
    if (ascent.levels[neighbor] + (neighbor < item) > ascent.levels[item]) parent = neighbor;
  }
  ascent.parents[item] = parent;
  ascent.log_reaches[item] = lists.log_radii[item] - lists.log_ratios[first + ascent.n_links - 1];
  if (parent == item) ascent.basins[item] = add_atomically(ascent.n_peaks, 1);
}

// Threads race to shorten the paths. That is harmless, because whatever one reads or writes is an ancestor.
KERNEL follow_to_roots(volatile int64* parents, int64 count, int64* roots) {
  if (thread_index() >= count) return;
  int64 node = thread_index();
  for (int64 parent = parents[node]; parent != node; parent = parents[node]) {
    const int64 grandparent = parents[parent];
    parents[node] = grandparent;
    node = grandparent;
  }
  roots[thread_index()] = node;
}

KERNEL link_basins(ShortLists lists, int64 count, Ascent ascent, const int64* peaks, BasinTables tables) {
  const int64 place = thread_index();
  if (place >= count) return;
  const int item = lists.items[place];
  const int64 basin = ascent.basins[peaks[item]];
  add_atomically(tables.sizes + basin, 1);
  add_atomically(tables.spreads + basin, int64(lists.spreads[place] * TALLY_UNIT));
  if (peaks[item] == item) {
    tables.peaks[basin] = item;
    tables.levels[basin] = ascent.levels[item];
  }
  for (int64 at = place * lists.width; at < place * lists.width + ascent.n_links; ++at) {
    const int neighbor = lists.neighbors[at];
    if (peaks[neighbor] == peaks[item] || *(volatile int64*)tables.overflow) continue;
    int64 level = min(ascent.levels[item], ascent.levels[neighbor]);
    const double stretch = lists.log_radii[item] - lists.log_ratios[at] - ascent.log_reaches[neighbor];
    if (stretch > STRETCH_SLACK) level -= int64(STRETCH * LEVEL_UNIT * stretch);
    const int64 other = ascent.basins[peaks[neighbor]];
    tables.raise_saddle(min(basin, other) * tables.n_basins + max(basin, other), level);
  }
}
