// The raw distances of listed pairs. A thread owns one pair. Macros: METRIC, COORDINATE.
#include "sweep/metrics.cuh"

KERNEL paired(const METRIC metric, const COORDINATE* data, int d, const int64* first, const int64* second,
              int64 count, T* raw) {
  const int64 i = thread_index();
  if (i >= count) return;
  const COORDINATE* a = data + first[i] * d;
  const COORDINATE* b = data + second[i] * d;
  METRIC::State state = {};
  for (int k = 0; k < d; ++k) metric.add(state, a[k], b[k], k);
  raw[i] = metric.finish(state);
}
