// The order of falling values, by merging. Ties go to the higher tie-break, if there are any, and then the lower index.
#include "common/base.cuh"

// Adding zero makes -0 equal to 0. Bit patterns are ordered even if a value is NaN, so every item gets its own place.
INLINE uint64 key_of(double value) { return sortable(value + 0.0); }

// Merges ranked stretches of `size` items into stretches of `merged_size`; both are powers of two. A thread owns one
// item, whose new place is the number of items ahead of it in all of those stretches. The values move with the items.
// A null `items` stands for the items as they were given.
KERNEL merge_ranked(const double* values, const int64* items, const double* tie_breaks, int n, int size,
                    int merged_size, double* merged_values, int64* merged_items) {
  const int64 i = thread_index();
  if (i >= n) return;
  const auto item_at = [&](int place) { return items ? items[place] : place; };
  const uint64 key = key_of(values[i]);
  const int64 item = item_at(i);
  const auto is_ahead = [&](int place) {
    if (key_of(values[place]) != key) return key_of(values[place]) > key;
    const int64 other = item_at(place);
    if (!tie_breaks || key_of(tie_breaks[other]) == key_of(tie_breaks[item])) return other < item;
    return key_of(tie_breaks[other]) > key_of(tie_breaks[item]);
  };
  const int first = int(i) & -merged_size;
  int place = first;
  for (int begin = first; begin < min(first + merged_size, n); begin += size) {
    const int last = min(begin + size, n) - 1;
    int ahead = begin;  // every item before this place is ahead
    for (int step = size / 2; step > 0; step /= 2) ahead += is_ahead(min(ahead + step - 1, last)) ? step : 0;
    ahead = min(ahead, last);
    place += ahead - begin + is_ahead(ahead);
  }
  merged_values[place] = values[i];
  merged_items[place] = item;
}
