// A table of sparse rows, and the distance between two of them; gpuclust/_engine/sparse/table.py gives the method.
// T is double, whatever the precision of the result.
#include "sweep/metrics.cuh"

#pragma from gpuclust._engine.sparse.table import GAPS, MISMATCHES, SQUARES

// Mirrors gpuclust/_engine/sparse/table.py.
struct Sparse {
  const int64* bounds;
  const int* features;
  const double* values;
  const double* sizes;
  Boolean counting;
  int n_features;
  int term;

  // Adds what the value `a` has in common with an entry of its feature. A zero adds exactly nothing.
  template <int TERM>
  INLINE double add_common(double common, double a, int64 entry) const {
    const double b = values[entry];
    if constexpr (TERM == SQUARES) return fma(a, b, common);
    else if constexpr (TERM == GAPS) return common + fabs(fmin(fmax(a, fmin(b, 0.0)), fmax(b, 0.0)));
    else return fma(a == b ? 1.0 : a != 0 ? 0.5 : 0.0, counting.weights[features[entry]], common);
  }

  // The sum of the terms of two runs of entries.
  INLINE double direct(int64 i, int64 end_i, int64 j, int64 end_j) const {
    double total = 0;
    while (i < end_i || j < end_j) {
      const int first = i < end_i ? features[i] : n_features, second = j < end_j ? features[j] : n_features;
      const double gap = (first <= second ? values[i] : 0.0) - (second <= first ? values[j] : 0.0);
      if (term == SQUARES) total = fma(gap, gap, total);
      else if (term == GAPS) total += fabs(gap);
      else if (gap != 0) total += counting.weights[min(first, second)];
      i += first <= second;
      j += second <= first;
    }
    return total;
  }

  // The raw distance from the common part, or from direct differences where that would cancel.
  INLINE double raw(double common, int row, int column, double doubt) const {
    if (counting.formula >= 0) return counting.finish({common, sizes[row], sizes[column]});
    const double both = sizes[row] + sizes[column];
    double sum = both - 2 * common;
    if (sum < both * doubt) sum = direct(bounds[row], bounds[row + 1], bounds[column], bounds[column + 1]);
    return term == MISMATCHES ? sum / counting.total : sum;
  }
};
