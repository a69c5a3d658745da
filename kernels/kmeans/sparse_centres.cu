// Dense centres of sparse rows. gpuclust/_engine/kmeans/sparse.py gives the method.
// Every sum is taken in the same order as on the CPU.
#include "sparse/sparse.cuh"

#pragma from gpuclust._engine.kmeans.sparse_structs import ADD, REPLACE_IN_FLOAT32

// These two structs mirror the Python classes of the same names, which explain the fields.
struct Postings {
  const int64* bounds;
  const int* items;
  const int* features;
  const double* values;
  int n_features;
};

struct Centres {
  double* values;
  const double* rests;
  double* sizes;
  double* errors;
  int n_features;
  int n_centres;
  int64 stride;
  int refined;
};

// A sum of squares, and what rounding has taken from it.
struct Size {
  double total = 0;
  double error = 0;
  INLINE void add(double value) {
    const double square = value * value;
    const double sum = total + square;
    error += fmin(total, square) - (sum - fmax(total, square));
    total = sum;
  }
};

// A thread owns one feature of one centre.
KERNEL add_means(const Postings postings, const int* groups, const double* weights, const double* totals,
                 const Centres centres, int mode) {
  const int64 feature = thread_index() / centres.n_centres;
  const int64 group = thread_index() % centres.n_centres;
  if (feature >= postings.n_features) return;
  const int64 end = postings.bounds[feature + 1];
  double present = 0;  // The weight of the group's rows that store this feature.
  double first = 0;
  double sum = 0;
  _Pragma("unroll 8") for (int64 entry = postings.bounds[feature]; entry < end; ++entry) {
    const int item = postings.items[entry];
    const double value = postings.values[entry];
    const double weight = weights[item] * (groups[item] == group);
    first = present == 0 ? value : first;
    present += weight;
    sum += weight * (value - first);
  }
  double& out = centres.values[feature * centres.stride + group];
  double mean = mode == ADD ? out : 0;
  if (present > 0) mean = mean + first * (present / totals[group]) + sum / totals[group];
  out = mode == REPLACE_IN_FLOAT32 ? float(mean) : mean;
}

// A thread owns one centre.
KERNEL measure(const Centres centres, const double* before, double* shifts) {
  const int64 centre = thread_index();
  if (centre >= centres.n_centres) return;
  Size size;
  double shift = 0;
  _Pragma("unroll 16") for (int feature = 0; feature < centres.n_features; ++feature) {
    const int64 at = feature * centres.stride + centre;
    const double value = centres.values[at];
    const double gap = value - before[at];
    size.add(value);
    shift = fma(gap, gap, shift);
  }
  centres.sizes[centre] = size.total;
  centres.errors[centre] = size.error;
  shifts[centre] = shift;
}

// Returns the squared distance from a row to a centre without cancellation.
INLINE double residual(const Sparse& table, int row, const Centres& centres, int centre) {
  Size size;
  double total = 0;
  for (int64 entry = table.bounds[row]; entry < table.bounds[row + 1]; ++entry) {
    const int64 at = table.features[entry] * centres.stride + centre;
    const double gap = table.values[entry] - centres.values[at] - (centres.refined ? centres.rests[at] : 0.0);
    total = fma(gap, gap, total);
    size.add(centres.values[at]);
  }
  return total + fmax((centres.sizes[centre] - size.total) + (centres.errors[centre] - size.error), 0.0);
}

// A thread owns one row, and takes the centres TILE at a time.
KERNEL assign(const Sparse table, const int* rows, int64 count, const Centres centres, int* labels, double* out,
              int given, double doubt) {
  constexpr int TILE = 8;
  const int64 item = thread_index();
  if (item >= count) return;
  const int row = rows[item];
  int label = given ? labels[item] : 0;
  double best = given ? residual(table, row, centres, label) : infinity();
  for (int first = 0; first < centres.n_centres && !given; first += TILE) {
    double common[TILE] = {};
    for (int64 entry = table.bounds[row]; entry < table.bounds[row + 1]; ++entry) {
      const double* values = centres.values + table.features[entry] * centres.stride + first;
      EACH (c, TILE) common[c] = fma(values[c], table.values[entry], common[c]);
    }
    EACH (c, TILE) {
      const double both = centres.sizes[first + c] + table.sizes[row];  // This is inf past the last centre.
      double raw = both - 2 * common[c];
      if (raw < both * doubt) raw = residual(table, row, centres, first + c);
      if (raw < best) {
        best = raw;
        label = first + c;
      }
    }
  }
  labels[item] = label;
  out[item] = best;
}
