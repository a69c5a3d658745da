// The lowest and highest value of each column under every node of the implicit tree: ranges[node][column][2].
// A thread starts with one column of one leaf, and climbs. Of the two threads that reach a node, the later one goes on.
// A node without rows gets an inverted range. Macros: VALUE.
#include "common/base.cuh"
#pragma from gpuclust._engine.sweep.contract import TREE_LEAF

// `arrivals[node][column]` starts from zero.
KERNEL fill_ranges(const VALUE* values, int n, int width, int n_leaves, VALUE limit, int* arrivals,
                   volatile VALUE* ranges) {
  const int64 i = thread_index();
  if (i >= int64(n_leaves) * width) return;
  const int leaf = i / width;
  const int column = i % width;
  VALUE low = limit;
  VALUE high = -limit;
  const auto widen = [&](VALUE other_low, VALUE other_high) {
    low = other_low < low ? other_low : low;
    high = other_high > high ? other_high : high;
  };
  for (int row = leaf * TREE_LEAF; row < min((leaf + 1) * TREE_LEAF, n); ++row) {
    const VALUE value = values[int64(row) * width + column];
    widen(value, value);
  }
  for (int64 node = n_leaves + leaf;; node /= 2) {
    ranges[2 * (node * width + column)] = low;
    ranges[2 * (node * width + column) + 1] = high;
    if (node == 1) return;
    __threadfence();  // The range must be there before the arrival is, and be read only after it.
    if (atomicAdd(arrivals + node / 2 * width + column, 1) == 0) return;
    __threadfence();
    const volatile VALUE* sibling = ranges + 2 * ((node ^ 1) * width + column);
    widen(sibling[0], sibling[1]);
  }
}
