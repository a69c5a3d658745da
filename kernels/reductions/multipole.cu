// Sums of Euclidean distances through multipole expansions. gpuclust/_engine/reductions/expansions.py has the
// mathematics and the structs. Each kernel says what one thread or one warp owns.
#include "common/base.cuh"

#pragma from gpuclust._engine.reductions.expansions import MAX_RATIO

struct Offset {
  double x, y, z;
  INLINE double square() const { return fma(x, x, fma(y, y, z * z)); }
  INLINE Offset times(double scale) const { return {x * scale, y * scale, z * scale}; }
};

struct Points {
  const T* coordinates;
  const double* weights;
  int64 stride;
  int n_points;

  INLINE T at(int feature, int point) const { return coordinates[feature * stride + point]; }
  INLINE Offset from(const Offset& centre, int point) const {
    return {at(0, point) - centre.x, at(1, point) - centre.y, at(2, point) - centre.z};
  }
};

struct Series {
  const int* exponents;
  const int* bounds;
  const int* sources;
  const double* factors;
  int n_terms;
  int degree;
  int second_degree;
  int third_degree;
};

struct Span {
  int begin, end;
};

struct Boxes {
  double* centres;
  double* radii;
  double* sq_reaches;
  double* moments;
  T* coefficients;
  int begin;
  int end;
  int tree_size;
  int leaf_size;
  double allowance;

  INLINE Offset centre(int node) const { return {centres[3 * node], centres[3 * node + 1], centres[3 * node + 2]}; }

  // The points under a node. There are none under node 0, or past the end of the group.
  INLINE Span span(int node) const {
    if (node == 0) return {0, 0};
    const int size = tree_size >> (31 - __clz(node));
    const int first = begin + (node * size - tree_size);
    return {first, min(first + size, end)};
  }
};

// Every lane gets the same bits, since each step adds the same two values on both sides.
INLINE double warp_sum(double value) {
  for (int gap = WARP / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(~0u, value, gap);
  return value;
}

INLINE double warp_max(double value) {
  for (int gap = WARP / 2; gap > 0; gap /= 2) value = fmax(value, __shfl_xor_sync(~0u, value, gap));
  return value;
}

INLINE double times_power(double value, double base, int exponent) {
  for (int step = 0; step < exponent; ++step) value *= base;
  return value;
}

// A warp owns one node, and sets its centre, radius and reach. The mean is taken about a member, so that equal points
// get a radius of 0.
KERNEL enclose(const Points points, const Series series, const Boxes boxes, int n_nodes) {
  const int node = thread_index() / WARP;
  const int lane = threadIdx.x % WARP;
  if (node >= n_nodes) return;
  const auto [begin, end] = boxes.span(node);
  if (begin >= end) return;

  Offset centre = {points.at(0, begin), points.at(1, begin), points.at(2, begin)};
  Offset along = {};
  double weight = 0;
  for (int j = begin + lane; j < end; j += WARP) {
    const Offset part = points.from(centre, j).times(points.weights[j]);
    along = {along.x + part.x, along.y + part.y, along.z + part.z};
    weight += points.weights[j];
  }
  weight = warp_sum(weight);
  along = {warp_sum(along.x), warp_sum(along.y), warp_sum(along.z)};
  if (weight > 0) centre = {centre.x + along.x / weight, centre.y + along.y / weight, centre.z + along.z / weight};

  double largest = 0;
  for (int j = begin + lane; j < end; j += WARP) largest = fmax(largest, points.from(centre, j).square());
  const double radius = sqrt(warp_max(largest));
  const double unit = radius > 0 ? 1 / radius : 0;

  double tail = 0;
  for (int j = begin + lane; j < end; j += WARP)
    tail += times_power(points.weights[j], points.from(centre, j).times(unit).square(), (series.degree + 1) / 2);
  tail = warp_sum(tail);
  if (lane > 0) return;
  const double in_radii = weight > 0 ? pow(tail / weight / boxes.allowance, 1.0 / (series.degree + 1)) : 0;
  const double reach = radius * fmax(in_radii, 1 / MAX_RATIO);
  boxes.centres[3 * node] = centre.x;
  boxes.centres[3 * node + 1] = centre.y;
  boxes.centres[3 * node + 2] = centre.z;
  boxes.radii[node] = radius;
  boxes.sq_reaches[node] = reach * reach;
}

// A warp owns one moment of one node.
KERNEL add_moments(const Points points, const Series series, const Boxes boxes, int64 first, int64 end_moment) {
  const int64 moment = first + thread_index() / WARP;
  if (moment >= end_moment) return;
  const int node = moment / series.n_terms;
  const int* exponents = series.exponents + 3 * (moment % series.n_terms);
  const auto [begin, end] = boxes.span(node);
  if (begin >= end) return;
  const Offset centre = boxes.centre(node);
  const double unit = boxes.radii[node] > 0 ? 1 / boxes.radii[node] : 0;
  double sum = 0;
  for (int j = begin + threadIdx.x % WARP; j < end; j += WARP) {
    const Offset y = points.from(centre, j).times(unit);
    const double with_x = times_power(points.weights[j], y.x, exponents[0]);
    sum += times_power(times_power(with_x, y.y, exponents[1]), y.z, exponents[2]);
  }
  sum = warp_sum(sum);
  if (threadIdx.x % WARP == 0) boxes.moments[moment] = sum;
}

// A thread owns one coefficient of one node.
KERNEL set_coefficients(const Series series, const Boxes boxes, int64 count) {
  const int64 place = thread_index();
  if (place >= count) return;
  const int term = place % series.n_terms;
  const auto [begin, end] = boxes.span(place / series.n_terms);
  if (begin >= end) return;
  const double* moments = boxes.moments + (place - term);
  double coefficient = 0;
  for (int entry = series.bounds[term]; entry < series.bounds[term + 1]; ++entry)
    coefficient += series.factors[entry] * moments[series.sources[entry]];
  boxes.coefficients[place] = T(coefficient);
}

// Horner's rule in each feature. `term` starts just past the node's last coefficient.
INLINE T polynomial(const Series& series, const T* term, const Offset& u) {
  const T x = T(u.x), y = T(u.y), z = T(u.z);
  T in_z = 0;
  for (int third = series.third_degree; third >= 0; --third) {
    T in_y = 0;
    for (int second = min(series.second_degree, series.degree - third); second >= 0; --second) {
      T in_x = 0;
      for (int first = series.degree - third - second; first >= 0; --first) in_x = fma(in_x, x, *--term);
      in_y = fma(in_y, y, in_x);
    }
    in_z = fma(in_z, z, in_y);
  }
  return in_z;
}

// A leaf is summed in the working precision, as in a sweep.
INLINE T direct_sum(const Points& points, int row, const Span& span) {
  const T x = points.at(0, row), y = points.at(1, row), z = points.at(2, row);
  T sum = 0;
  for (int j = span.begin; j < span.end; ++j) {
    const T dx = x - points.at(0, j), dy = y - points.at(1, j), dz = z - points.at(2, j);
    sum = fma(T(points.weights[j]), sqrt(fma(dz, dz, fma(dy, dy, dx * dx))), sum);
  }
  return sum;
}

// A thread owns one row. Its warp walks the tree together, and opens a box that has any of its rows within reach.
KERNEL evaluate(const Points points, const Series series, const Boxes boxes, int first_row, int end_row, double* sums) {
  const int place = first_row + thread_index();
  if (place - int(threadIdx.x % WARP) >= end_row) return;
  const int row = min(place, end_row - 1);
  const int first_leaf = boxes.tree_size / boxes.leaf_size;
  double sum = 0;
  for (int node = 1; node > 0;) {
    const Span span = boxes.span(node);
    if (span.begin < span.end) {
      const Offset x = points.from(boxes.centre(node), row);
      const double square = x.square();
      if (!any_lane(square < boxes.sq_reaches[node])) {
        const Offset u = x.times(square > 0 ? boxes.radii[node] / square : 0);
        const double series_sum = polynomial(series, boxes.coefficients + int64(node + 1) * series.n_terms, u);
        sum = fma(sqrt(square), series_sum, sum);
      } else if (node >= first_leaf) {
        sum += direct_sum(points, row, span);
      } else {
        node *= 2;
        continue;
      }
    }
    while (node & 1) node /= 2;
    if (node > 0) ++node;
  }
  if (place < end_row) sums[place] = sum;
}
