// The steps of a round of Boruvka's method. A thread owns one item, or in a search one row.
// gpuclust/_engine/reductions/boruvka.py describes the structs, and spanning.py beside it the order of the steps.
#include "common/base.cuh"
#pragma from gpuclust._engine.reductions.boruvka import END_BITS, NO_END, NO_WORD

struct Forest {
  const int* keys;
  const int* places;
  const T* cores;
  const T* list_raws;
  const int* list_ends;
  int n_items;
  int k;
  int lists_are_exact;
  int* labels;
  T* floors;
  T* best_raws;
  int* best_ends;
  int* is_exact;
  int* must_search;
  int* parents;
  int* sizes;
  T* lightest;
  int64* words;
  int* waits;
  T* tree_raws;
  int64* tree_words;
  int* n_joined;
};

struct Search {
  const int64* rows;
  int* row_tags;
  T* row_cores;
  T* best;
  int* best_keys;
  int n_rows;
  int n_slices;
  int64 stride;
};

// Lengths are not negative, so they sort as their bit patterns do, for which there is an atomic minimum.
INLINE void lower_to(float* least, float raw) { atomicMin((unsigned*)least, unsigned(bits_of(fabs(raw)))); }
INLINE void lower_to(double* least, double raw) { atomicMin((uint64*)least, bits_of(fabs(raw))); }

// Most items of a large component have nothing lighter to offer, and a look first spares them the atomic operation.
INLINE void offer(const Forest& forest, int64 item, T raw) {
  T* lightest = forest.lightest + forest.labels[item];
  if (raw < *(volatile T*)lightest) lower_to(lightest, raw);
}

// Makes the item's best edge the lightest listed one that leaves its component.
INLINE void scan_list(const Forest& forest, int64 item) {
  T best = infinity();
  int best_end = NO_END;
  for (int64 slot = item * forest.k; slot < (item + 1) * forest.k; ++slot) {
    const int end = forest.list_ends[slot];
    if (forest.labels[end] == forest.labels[item]) continue;
    const T raw = fmax(forest.list_raws[slot], fmax(forest.cores[item], forest.cores[end]));
    if (raw < best || (raw == best && best_end != NO_END && forest.keys[end] < forest.keys[best_end])) {
      best = raw;
      best_end = end;
    }
  }
  forest.best_raws[item] = best;
  forest.best_ends[item] = best_end;
  forest.is_exact[item] = best_end != NO_END && forest.lists_are_exact;
}

KERNEL offer_edges(Forest forest) {
  const int64 item = thread_index();
  if (item >= forest.n_items || forest.best_ends[item] == NO_END) return;
  if (forest.labels[forest.best_ends[item]] == forest.labels[item]) scan_list(forest, item);
  offer(forest, item, forest.best_raws[item]);
}

KERNEL mark_doubts(Forest forest, const int64* largest, int64 max_size) {
  const int64 item = thread_index();
  if (item >= forest.n_items) return;
  const int label = forest.labels[item];
  const T floor = forest.floors[item];
  const bool in_doubt = !forest.is_exact[item] && floor <= forest.lightest[label] && floor < infinity();
  const bool is_large = max_size < forest.n_items && (label == *largest || forest.sizes[label] > max_size);
  forest.must_search[item] = in_doubt && !is_large;
  if (in_doubt && is_large) forest.waits[label] = 1;
}

KERNEL begin_search(Forest forest, Search search) {
  const int64 row = thread_index();
  if (row >= search.stride) return;
  const int64 item = search.rows[min(row, search.n_rows - 1LL)];
  const T radius = forest.lightest[forest.labels[item]];
  search.row_tags[row] = forest.labels[item];
  search.row_cores[row] = forest.cores[item];
  if (row < search.n_rows) forest.floors[item] = radius;
  for (int64 slot = row; slot < search.n_slices * search.stride; slot += search.stride) {
    search.best[slot] = radius;
    search.best_keys[slot] = NO_KEY;
  }
}

KERNEL end_search(Forest forest, Search search) {
  const int64 row = thread_index();
  if (row >= search.n_rows) return;
  const int64 item = search.rows[row];
  T raw = forest.floors[item];
  int key = NO_KEY;
  for (int64 slot = row; slot < search.n_slices * search.stride; slot += search.stride) {
    const int found = search.best_keys[slot];
    if (found != NO_KEY && (search.best[slot] < raw || (search.best[slot] == raw && found < key))) {
      raw = search.best[slot];
      key = found;
    }
  }
  if (key == NO_KEY) return;
  forest.floors[item] = forest.best_raws[item] = raw;
  forest.best_ends[item] = forest.places[key];
  forest.is_exact[item] = 1;
  offer(forest, item, raw);
}

KERNEL choose_edges(Forest forest) {
  const int64 item = thread_index();
  if (item >= forest.n_items) return;
  const int label = forest.labels[item], end = forest.best_ends[item];
  if (end == NO_END || forest.best_raws[item] != forest.lightest[label] || forest.waits[label]) return;
  const uint64 lower = min(forest.keys[item], forest.keys[end]), higher = max(forest.keys[item], forest.keys[end]);
  atomicMin((uint64*)forest.words + label, lower << END_BITS | higher);
}

// Of two components that chose the same edge, the lower stays a root.
KERNEL join_components(Forest forest) {
  const int64 root = thread_index();
  if (root >= forest.n_items || forest.words[root] == NO_WORD) return;
  const int64 word = forest.words[root];
  const int first = forest.labels[forest.places[word >> END_BITS]];
  const int target = first != root ? first : forest.labels[forest.places[word & ((1LL << END_BITS) - 1)]];
  if (forest.words[target] == word && root < target) return;
  forest.parents[root] = target;
  forest.tree_words[root] = word;
  forest.tree_raws[root] = forest.lightest[root];
  atomicAdd(forest.n_joined, 1);
}

// Threads shorten the paths as they go. Every write moves a node up to one of its ancestors, so races do no harm.
KERNEL relabel(Forest forest) {
  const int64 item = thread_index();
  if (item >= forest.n_items) return;
  volatile int* parents = forest.parents;
  int root = forest.labels[item];
  for (int above = parents[root]; above != root; above = parents[root]) {
    const int next = parents[above];
    parents[root] = next;
    root = next;
  }
  if (forest.labels[item] == item) {
    if (root != item) {
      atomicAdd(forest.sizes + root, forest.sizes[item]);
      forest.sizes[item] = 0;
    }
    forest.lightest[item] = infinity();
    forest.words[item] = NO_WORD;
    forest.waits[item] = 0;
  }
  forest.labels[item] = root;
}
