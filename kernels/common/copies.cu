// Tells whether two rows have the same hash. A thread owns one row, and enters its hash in a table with linear probing.
#include "common/base.cuh"

INLINE uint64 scramble(uint64 word) {
  word = (word ^ word >> 32) * 0x9E3779B97F4A7C15;
  return (word ^ word >> 32) * 0xD6E8FEB86659FD93;
}

// `slots` holds `n_slots` zeros, a power of two above the number of rows, and then one more for the answer.
template <class V>
KERNEL find_equal_hashes(const V* data, int64 n_rows, int n_features, uint64* slots, int64 n_slots) {
  const int64 row = thread_index();
  if (row >= n_rows) return;
  uint64 hash = 0;
  for (int feature = 0; feature < n_features; ++feature) {
    const double value = double(data[row * n_features + feature]) + 0.0;  // The sum turns -0.0 into 0.0.
    hash = scramble(hash + reinterpret<uint64>(value) + 1);
  }
  hash |= 1;  // Zero marks an empty slot.
  for (uint64 slot = hash >> 32;; ++slot) {
    const uint64 held = atomicCAS(slots + (slot & (n_slots - 1)), 0, hash);
    if (held == hash) atomicOr(slots + n_slots, 1);
    if (held == hash || held == 0) return;
  }
}
