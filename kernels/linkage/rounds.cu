// The steps of a round that are not sweeps. gpuclust/_engine/linkage/cpu/steps.py says what each one does.
// A thread owns one slot or item, except in the two kernels that list slots, where a warp owns a run of them.
#include "linkage/clusters.cuh"

#pragma from gpuclust._engine.linkage.cuda import SLOTS_PER_WARP

// `counts` receives the number of pairs, and that of the clusters which are stale afterwards.
KERNEL merge_mutual(const Clusters clusters, const int64* partners, const double* costs, int64 n_slots,
                    int64* new_partners, int64* counts) {
  const int64 slot = thread_index();
  bool is_kept = false;
  bool is_stale = false;
  if (slot < n_slots) {
    const int64 partner = partners[slot];
    const bool is_mutual = partner != slot && partners[partner] == slot;
    const bool partner_merges = partners[partner] != partner && partners[partners[partner]] == partner;
    new_partners[slot] = partner_merges ? slot : partner;
    is_kept = is_mutual && clusters.tag_of(slot) > clusters.tag_of(partner);
    // Only the inverses of mutual slots change meanwhile, and those are not read.
    is_stale = is_mutual ? is_kept : partner_merges || (partner == slot && clusters.inverses[slot] > -infinity());
    if (is_kept) clusters.unite(slot, partner, {costs[min(slot, partner)], clusters.key_of(slot, partner)});
  }
  const int n_pairs = __popc(__ballot_sync(~0u, is_kept));
  const int n_stale = __popc(__ballot_sync(~0u, is_stale));
  if (threadIdx.x % WARP == 0 && n_stale) {
    add_atomically(counts, n_pairs);
    add_atomically(counts + 1, n_stale);
  }
}

KERNEL take_partners(const double* best, const int64* found, int64 n_slices, int64 stride, const int64* slots,
                     int64 count, double* costs, int64* partners) {
  const int64 row = thread_index();
  if (row >= count) return;
  KeyedCost cheapest{best[row], found[row]};
  for (int64 slice = 1; slice < n_slices; ++slice) {
    const KeyedCost offer{best[slice * stride + row], found[slice * stride + row]};
    if (offer.precedes(cheapest)) cheapest = offer;
  }
  costs[slots[row]] = cheapest.cost;
  partners[slots[row]] = cheapest.key & NO_KEY;
}

KERNEL sort_members(const Clusters clusters, const int64* starts, int64 n_items, int64* order, T* shares) {
  const int64 item = thread_index();
  if (item >= n_items) return;
  const int owner = clusters.owners[item];
  const int64 place = starts[owner] + clusters.places[item];
  order[place] = item;
  shares[place] = T(clusters.shares[item] * clusters.scales[owner]);
}

// Returns a bit for each of the 32 slots from `first` on that is occupied and, if there are partners, stale.
INLINE unsigned listed_from(int64 first, const T* inverses, const int64* partners, int64 n_slots) {
  const int64 slot = first + threadIdx.x % WARP;
  return __ballot_sync(~0u, slot < n_slots && inverses[slot] > -infinity() && (!partners || partners[slot] == slot));
}

KERNEL count_slots(const T* inverses, const int64* partners, int64 n_slots, int* counts) {
  const int64 run = thread_index() / WARP;
  const int64 begin = run * SLOTS_PER_WARP;
  if (begin >= n_slots) return;
  int count = 0;
  for (int64 first = begin; first < min(begin + SLOTS_PER_WARP, n_slots); first += WARP)
    count += __popc(listed_from(first, inverses, partners, n_slots));
  if (threadIdx.x % WARP == 0) counts[run] = count;
}

KERNEL list_slots(const T* inverses, const int64* partners, int64 n_slots, const int* counts, int64* out) {
  const int64 run = thread_index() / WARP;
  const int64 begin = run * SLOTS_PER_WARP;
  const int lane = threadIdx.x % WARP;
  if (begin >= n_slots) return;
  int place = 0;
  for (int64 earlier = lane; earlier < run; earlier += WARP) place += counts[earlier];
  for (int gap = 1; gap < WARP; gap *= 2) place += __shfl_xor_sync(~0u, place, gap);
  for (int64 first = begin; first < min(begin + SLOTS_PER_WARP, n_slots); first += WARP) {
    const unsigned listed = listed_from(first, inverses, partners, n_slots);
    if (listed >> lane & 1) out[place + __popc(listed & ((1u << lane) - 1))] = first + lane;
    place += __popc(listed);
  }
}
