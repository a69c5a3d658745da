// The root of every item, twice; an item in no set gets NO_KEY and -1. A thread owns one item.
#include "density/sets.cuh"

KERNEL find_roots(int* parents, int n, int* roots) {
  const int64 i = thread_index();
  if (i >= n) return;
  const int root = parents[i] < 0 ? -1 : root_of(parents, int(i));
  if (root >= 0) parents[i] = root;
  roots[2 * i] = root < 0 ? NO_KEY : root;
  roots[2 * i + 1] = root;
}
