// The cost and the union of two clusters, each the work of one thread. Mirrors gpuclust/_engine/merging/clusters.py.
// Centres and costs are float64 whatever T is; only the distances between members and the rounded centres are T.
#include "common/base.cuh"

enum { COMPLETE, AVERAGE, WEIGHTED, WARD, CENTROID, MEDIAN };
enum { SQUARES, MAGNITUDES, LARGEST_MAGNITUDE };
[[maybe_unused]] constexpr int64 NO_PAIR = 0x7fffffffffffffff;

// A cost with what breaks its ties: the key of a pair, or among the partners of one cluster the label of a slot.
struct Bid {
  double cost;
  int64 key;
  INLINE bool precedes(const Bid& other) const { return cost < other.cost || (cost == other.cost && key < other.key); }
};

// A partner can match a cost only if its raw value is admitted. An empty slot's inverse admits nothing.
struct Limit {
  T slope, base;
  INLINE bool admits(T raw, T inverse) const { return raw <= fma(slope, inverse, base); }
};

struct Clusters {
  const int* names;
  T* inverses;
  T* centres;
  const T* points;
  double* offsets;
  double* weights;
  const int* tags;
  int* sizes;
  int* parents;
  double* heights;
  int64* ranks;
  double* scales;
  int* successors;
  int* owners;
  double* shares;
  const double* origin;
  int n_features;
  int method;
  int norm;
  int root;
  int listed;

  INLINE int64 tag_of(int slot) const { return tags[names[slot]]; }
  INLINE int64 label_of(int slot) const { return tag_of(slot) << 32 | slot; }
  INLINE int64 key_of(int a, int b) const { return max(tag_of(a), tag_of(b)) << 32 | min(tag_of(a), tag_of(b)); }

  // One feature of the norm, with the bits of the sweeps.
  INLINE T add(T state, T gap) const {
    return norm == SQUARES ? fma(gap, gap, state) : norm == MAGNITUDES ? state + fabs(gap) : fmax(state, fabs(gap));
  }

  // One feature of the difference between two centres.
  INLINE double gap(int64 i, int64 j) const { return (double(points[i]) - points[j]) + (offsets[i] - offsets[j]); }

  INLINE double cost_from(double raw, int a, int b) const {
    if (method != WARD) return raw;
    const double first = weights[names[a]], second = weights[names[b]];
    return raw * (2 * (first * second) / (first + second));
  }

  // The same bits from either side; but a cost above the bound may be cut short, to a lower one above it.
  INLINE double cost_of(int a, int b, double bound) const {
    const int64 d = n_features, first = min(names[a], names[b]), second = max(names[a], names[b]);
    double total = 0;
    if (!listed) {
      _Pragma("unroll 4") for (int k = 0; k < d; ++k) {
        const double apart = gap(first * d + k, second * d + k);
        total += apart * apart;
      }
      return cost_from(total, a, b);
    }
    for (int i = first; i >= 0 && total <= bound; i = successors[i]) {
      double part = 0;
      for (int j = second; j >= 0 && total <= bound; j = successors[j]) {
        T raw = 0;
        _Pragma("unroll 1") for (int k = 0; k < d; ++k) raw = add(raw, points[i * d + k] - points[j * d + k]);
        if (method == COMPLETE)
          total = fmax(total, double(raw));
        else
          part += shares[j] * (root ? sqrt(raw) : raw);
      }
      total += (shares[i] * scales[first]) * (part * scales[second]);
    }
    return total;
  }

  // What the rounding of centres can add to a raw distance from this one, beyond the 1/128 of `limit`.
  INLINE T margin_of(int slot) const {
    double total = 0;
    for (int k = 0; k < n_features; ++k) {
      const double error = fabs(centres[int64(slot) * n_features + k]) * (sizeof(T) == 4 ? 0x1p-22 : 0x1p-51);
      total += norm == SQUARES ? 257 * error * error : error;
    }
    return T(total + (sizeof(T) == 4 ? 0x1p-120 : 0x1p-1020));
  }

  INLINE Limit limit(int slot, double cost, T margin) const {
    const double slope = (root ? cost * cost : cost) * (1 + 1.0 / 128);
    return {T(slope), T(slope * inverses[slot] + margin)};
  }

  // The share of cluster a in its union with b.
  INLINE double part_of(int a, int b) const {
    return method == WEIGHTED || method == MEDIAN ? 0.5 : weights[names[a]] / (weights[names[a]] + weights[names[b]]);
  }

  // The union keeps the slot with the higher tag.
  INLINE int kept_of(int a, int b) const { return tag_of(a) > tag_of(b) ? a : b; }

  // Scales the shares along a list, gives its items to an owner, and returns the last.
  INLINE int rescale(int item, double factor, int owner) const {
    for (;; item = successors[item]) {
      shares[item] *= factor, owners[item] = owner;
      if (successors[item] < 0) return item;
    }
  }

  INLINE void unite(int kept, int gone, Bid bid) const {
    const int name = names[kept], other = names[gone];
    const int64 d = n_features;
    const double kept_part = part_of(kept, gone), gone_part = part_of(gone, kept);
    if (method < CENTROID)  // rounding must not put a merge before one below it
      EACH (side, 2) {
        const Bid below{heights[side ? other : name], ranks[side ? other : name]};
        if (!below.precedes(bid)) bid = {below.cost, below.key + 1};
      }
    heights[name] = heights[other] = bid.cost;
    ranks[name] = ranks[other] = bid.key;
    parents[other] = name;
    sizes[name] += sizes[other];
    weights[name] += weights[other];
    inverses[gone] = -infinity();
    if (method == WARD) inverses[kept] = T(0.5 / weights[name]);
    for (int k = 0; k < d; ++k) {
      const int64 at = name * d + k;
      offsets[at] += gone_part * gap(other * d + k, at);
      centres[kept * d + k] = T((points[at] - origin[k]) + offsets[at]);
    }
    if (!listed) return;
    double scale = scales[name] * kept_part;
    if (scale < 0x1p-64) rescale(name, scale, name), scale = 1;
    const int last = rescale(other, scales[other] * gone_part / scale, name);
    successors[last] = successors[name], successors[name] = other, scales[name] = scale;
  }
};
