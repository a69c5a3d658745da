// The cost and the union of two clusters, each the work of one thread. gpuclust/_engine/linkage/clusters.py explains the
// fields. Centres and costs are float64 whatever T is. Only the distances between members and the rounded centres are T.
#include "common/base.cuh"

#pragma from gpuclust._engine.linkage.clusters import COMPLETE, WEIGHTED, WARD, CENTROID, MEDIAN, SQUARES, MAGNITUDES
#pragma from gpuclust._engine.linkage.clusters import LIMIT_SLACK, SMALLEST_SCALE, VARIANCE_SLACK

// A cost, with what breaks its ties: the key of a pair or, among the partners of one cluster, the label of a slot.
struct KeyedCost {
  double cost;
  int64 key;
  INLINE bool precedes(const KeyedCost& other) const {
    return cost < other.cost || (cost == other.cost && key < other.key);
  }
};

// A partner can match a cost only if its raw value is admitted. An empty slot's inverse admits nothing.
struct Limit {
  T slope;
  T base;
  INLINE bool admits(T raw, T inverse) const { return raw <= fma(slope, inverse, base); }
};

struct Clusters {
  const int* names;
  T* inverses;
  T* centres;
  const T* points;
  double* offsets;
  double* weights;
  double* variances;
  const int* tags;
  int* sizes;
  int* parents;
  double* heights;
  int64* ranks;
  double* scales;
  int* next_members;
  int* owners;
  int* places;
  double* shares;
  const double* origin;
  int n_features;
  int method;
  int norm;
  int root;
  int lists_members;
  int adds_variances;

  INLINE int64 tag_of(int slot) const { return tags[names[slot]]; }
  INLINE int64 label_of(int slot) const { return tag_of(slot) << 32 | slot; }
  INLINE int64 key_of(int a, int b) const { return max(tag_of(a), tag_of(b)) << 32 | min(tag_of(a), tag_of(b)); }

  // Returns the share of cluster a in its union with b.
  INLINE double share_in_union(int a, int b) const {
    return method == WEIGHTED || method == MEDIAN ? 0.5 : weights[names[a]] / (weights[names[a]] + weights[names[b]]);
  }

  // Returns one feature of the difference between two centres.
  INLINE double gap(int64 name, int64 other, int feature) const {
    const int64 i = name * n_features + feature;
    const int64 j = other * n_features + feature;
    return (double(points[i]) - points[j]) + (offsets[i] - offsets[j]);
  }

  // This has the bits that a sweep gives.
  INLINE T raw_distance(int64 item, int64 other) const {
    T state = 0;
    _Pragma("unroll 1") for (int k = 0; k < n_features; ++k) {
      const T apart = fabs(points[item * n_features + k] - points[other * n_features + k]);
      state = norm == SQUARES ? fma(apart, apart, state) : norm == MAGNITUDES ? state + apart : fmax(state, apart);
    }
    return state;
  }

  // This has the same bits from either side. A cost above the bound may be cut short, to a lower one above it.
  INLINE double cost_of(int a, int b, double bound) const {
    const int first = min(names[a], names[b]);
    const int second = max(names[a], names[b]);
    double total = 0;
    if (adds_variances || !lists_members) {
      _Pragma("unroll 4") for (int k = 0; k < n_features; ++k) {
        const double apart = gap(first, second, k);
        total += apart * apart;
      }
      if (adds_variances) return total + (variances[first] + variances[second]);
      if (method != WARD) return total;
      return total * (2 * (weights[first] * weights[second]) / (weights[first] + weights[second]));
    }
    for (int i = first; i >= 0 && total <= bound; i = next_members[i]) {
      double part = 0;
      for (int j = second; j >= 0 && total <= bound; j = next_members[j]) {
        const double raw = raw_distance(i, j);
        if (method == COMPLETE)
          total = fmax(total, raw);
        else
          part += shares[j] * (root ? sqrt(raw) : raw);
      }
      total += (shares[i] * scales[first]) * (part * scales[second]);
    }
    return total;
  }

  // Returns what the rounding of centres can add to a raw distance from this one. cpu/clusters.py derives it.
  INLINE T margin_of(int slot) const {
    double total = 0;
    for (int k = 0; k < n_features; ++k) {
      const double error = fabs(centres[int64(slot) * n_features + k]) * (sizeof(T) == 4 ? 0x1p-22 : 0x1p-51);
      total += norm == SQUARES ? 257 * error * error : error;
    }
    return T(total + (sizeof(T) == 4 ? 0x1p-120 : 0x1p-1020));
  }

  INLINE Limit limit_for(int slot, double cost) const {
    if (adds_variances)
      return {T(LIMIT_SLACK), T((cost * VARIANCE_SLACK + inverses[slot]) * LIMIT_SLACK + margin_of(slot))};
    const double slope = (root ? cost * cost : cost) * LIMIT_SLACK;
    return {T(slope), T(slope * inverses[slot] + margin_of(slot))};
  }

  // Scales the shares along a list, gives its items to an owner after `shift` others, and returns the last.
  INLINE int rescale_members(int item, double factor, int owner, int shift) const {
    for (;; item = next_members[item]) {
      shares[item] *= factor;
      owners[item] = owner;
      places[item] += shift;
      if (next_members[item] < 0) return item;
    }
  }

  INLINE void join_members(int name, int other, double kept_share, double gone_share) const {
    double scale = scales[name] * kept_share;
    if (scale < SMALLEST_SCALE) {
      rescale_members(name, scale, name, 0);
      scale = 1;
    }
    const int last = rescale_members(other, scales[other] * gone_share / scale, name, sizes[name]);
    next_members[last] = next_members[name];
    next_members[name] = other;
    scales[name] = scale;
  }

  INLINE void unite(int kept, int gone, KeyedCost merge) const {
    const int name = names[kept];
    const int other = names[gone];
    const double kept_share = share_in_union(kept, gone);
    const double gone_share = share_in_union(gone, kept);
    if (method < CENTROID)  // Rounding must not put a merge before one below it.
      EACH (side, 2) {
        const KeyedCost below{heights[side ? other : name], ranks[side ? other : name]};
        if (!below.precedes(merge)) merge = {below.cost, below.key + 1};
      }
    heights[name] = heights[other] = merge.cost;
    ranks[name] = ranks[other] = merge.key;
    parents[other] = name;
    weights[name] += weights[other];
    inverses[gone] = -infinity();
    if (method == WARD) inverses[kept] = T(0.5 / weights[name]);
    const int64 d = n_features;
    double sq_distance = 0;
    for (int k = 0; k < d; ++k) {
      const int64 at = name * d + k;
      const double apart = gap(other, name, k);
      sq_distance += apart * apart;
      offsets[at] += gone_share * apart;
      centres[kept * d + k] = T((points[at] - origin[k]) + offsets[at]);
    }
    if (adds_variances) {
      const double within = kept_share * variances[name] + gone_share * variances[other];
      variances[name] = within + kept_share * gone_share * sq_distance;
      inverses[kept] = T(-variances[name]);
    }
    if (lists_members) join_members(name, other, kept_share, gone_share);
    sizes[name] += sizes[other];
  }
};
