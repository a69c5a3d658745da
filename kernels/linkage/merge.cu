// Merges disjoint pairs of clusters. A thread owns one pair.
#include "linkage/clusters.cuh"

KERNEL merge_pairs(const Clusters clusters, const int64* slots, int64 count, const int64* partners,
                   const double* costs) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int a = slots[i], b = partners[a], kept = clusters.kept_of(a, b);
  clusters.unite(kept, a + b - kept, {costs[a], clusters.key_of(a, b)});
}
