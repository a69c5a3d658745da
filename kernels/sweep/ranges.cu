// The lowest and highest value of each column under every node of the implicit tree: ranges[node][column][2].
// A thread owns one column of one node. A node without rows gets an inverted range. Macros: VALUE.
#include "common/base.cuh"
#pragma from gpuclust._engine.sweep.contract import TREE_LEAF

KERNEL leaf_ranges(const VALUE* values, int n, int width, int n_leaves, VALUE limit, VALUE* ranges) {
  const int64 i = thread_index();
  if (i >= int64(n_leaves) * width) return;
  const int begin = int(i / width) * TREE_LEAF;
  VALUE low = limit;
  VALUE high = -limit;
  for (int row = begin; row < min(begin + TREE_LEAF, n); ++row) {
    const VALUE value = values[int64(row) * width + i % width];
    low = value < low ? value : low;
    high = value > high ? value : high;
  }
  VALUE* range = ranges + 2 * (int64(n_leaves) * width + i);
  range[0] = low;
  range[1] = high;
}

// Fills the nodes from `first` on, straight from their descendants in the level that starts at `first_finished`.
KERNEL upper_ranges(int width, int first, int first_finished, VALUE limit, VALUE* ranges) {
  const int64 i = int64(first) * width + thread_index();
  if (i >= int64(first_finished) * width) return;
  int64 begin = i / width;
  int64 end = begin + 1;
  while (begin < first_finished) {
    begin *= 2;
    end *= 2;
  }
  VALUE low = limit;
  VALUE high = -limit;
  for (int64 node = begin; node < end; ++node) {
    const VALUE* range = ranges + 2 * (node * width + i % width);
    low = range[0] < low ? range[0] : low;
    high = range[1] > high ? range[1] : high;
  }
  ranges[2 * i] = low;
  ranges[2 * i + 1] = high;
}
