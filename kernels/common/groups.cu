// Linear passes over rows that belong to groups, in float64 and in a fixed order.
#include "common/base.cuh"

// A thread owns one column of one run of rows, order[bounds[run]] onwards, and sums weight * (value - origin).
// Null pointers stand for the natural order, unit weights and a zero origin.
KERNEL run_totals(const T* values, int width, const int64* order, const int64* bounds, const double* weights,
                  const double* origins, const int64* groups, int64 count, double* totals) {
  const int64 i = thread_index();
  if (i >= count) return;
  const int64 run = i / width;
  const int64 k = i % width;
  double total = 0;
  for (int64 at = bounds[run]; at < bounds[run + 1]; ++at) {
    const int64 row = order ? order[at] : at;
    const double value = values[row * width + k] - (origins ? origins[groups[row] * width + k] : 0.0);
    total += weights ? weights[row] * value : value;
  }
  totals[i] = total;
}

// A thread owns one row, and finds its squared distance to the origin plus the shift of its group.
KERNEL sq_residuals(const T* values, int64 n, int width, const int64* groups, const double* origins,
                    const double* shifts, double* out) {
  const int64 i = thread_index();
  if (i >= n) return;
  const int64 centre = groups[i] * width;
  double total = 0;
  for (int k = 0; k < width; ++k) {
    const double gap = values[i * width + k] - origins[centre + k] - shifts[centre + k];
    total = fma(gap, gap, total);
  }
  out[i] = total;
}
