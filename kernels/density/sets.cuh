// Disjoint sets without locks. A parent's key is below its child's, so the root is the member with the lowest key.
// Only a root is ever linked, by compare-and-swap; any other write moves a child up to one of its ancestors.
#include "common/base.cuh"

INLINE int root_of(volatile int* parents, int item) {
  for (int above = parents[item]; above != item;) {
    const int next = parents[above];
    if (next != above) parents[item] = next;
    item = above;
    above = next;
  }
  return item;
}

// Returns the root of the union.
INLINE int unite(int* parents, const int* keys, int a, int b) {
  while (true) {
    a = root_of(parents, a);
    b = root_of(parents, b);
    if (a == b) return a;
    const int low = keys[a] < keys[b] ? a : b;
    const int high = a + b - low;
    if (atomicCAS(parents + high, high, low) == high) return low;
  }
}
