// Merges disjoint pairs of clusters. A thread owns one pair.
#include "linkage/clusters.cuh"

KERNEL merge_pairs(const Clusters clusters, const int64* slots, int64 count, const int64* partners,
                   const double* costs) {
  if (thread_index() >= count) return;
  const int slot = slots[thread_index()];
  const int partner = partners[slot];
  const bool slot_is_kept = clusters.tag_of(slot) > clusters.tag_of(partner);
  const KeyedCost merge{costs[slot], clusters.key_of(slot, partner)};
  clusters.unite(slot_is_kept ? slot : partner, slot_is_kept ? partner : slot, merge);
}
