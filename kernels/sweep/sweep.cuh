// The sweeps. A warp owns one task: a group of 32 R rows against one slice of the columns. Thread `lane` owns rows
// lane, lane + 32, ... of the group and takes the columns C at a time, with the R x C distances in registers.
// The dense sweep visits every column of the slice; the pruned one walks the box tree, nearer child first.
// Settings: METRIC, COORDINATE (T, or int for Boolean and Lookup), R, C, D (the features, or 0 if not fixed).
// Under the metric Products, both take their tiles from tensor cores, and measure only what the reducer doubts.
#include "sweep/metrics.cuh"
#ifdef SPLIT
#include "sweep/products.cuh"
#endif

using Metric = METRIC;
using Coordinate = COORDINATE;

// Mirrors gpuclust/_engine/contract.py.
struct Plan {
  const COORDINATE* rows;     // [group][feature][lane][R]
  const COORDINATE* columns;  // [column / C][feature][C]
  const int* row_bounds;
  const int* column_bounds;
  const int* windows;
  const int* own;
  const T* boxes;
  const int* axes;
  int64 stride;
  int n_rows;
  int n_columns;
  int n_features;
  int first_group;
  int n_groups;
  int group_size;
  int leaf_size;
  int tree_size;
  static constexpr int pruned = PRUNED;
  static constexpr int windowed = WINDOWED;
  static constexpr int omit = OMIT;
};
enum { OMIT_NOTHING, OMIT_DIAGONAL, OMIT_OWN, OMIT_LOWER };

struct Task {
  int group, slice;
  int first_row, end_row;  // the warp's rows
  int begin, end;          // its columns
  int64 slot;              // where this thread's first row goes in a [slice][stride] result
  INLINE int row(int r) const { return first_row + r * WARP + threadIdx.x % WARP; }
};

// The optional parts of a reducer's per-thread state. Every Fold also has a constructor from (reducer, task),
//   absent():             the raw distance that stands for a pair which must not count,
//   take(j, raw):         raw[r][c] is from row r to column j + c,
//   wants(r, node, near): may a column under `node`, at least `near` away, change row r?
// For products it needs doubts(r, j, low, high): must column j be measured, or can any value between these stand in?
struct FoldDefaults {
  static constexpr bool swallows = false;  // if so: covers(far), and take_whole_box(r, begin, end) for a box taken whole
  INLINE void flush() {}                   // after at most a leaf of columns
  INLINE void finish() {}
};

// Whether a sum of roots may keep the product's value: it is then within 6e-6, three fifths of what is promised.
INLINE bool fit_for_roots(T low, T high) { return high - low <= T(4 * 6e-6) * low; }

template <class Fold>
struct Sweep {
  static constexpr bool resident = D > 0 && D * R * sizeof(Coordinate) <= 256;
  const Metric& metric;
  const Plan& plan;
  const Task& task;
  Fold& fold;
  const int d;
  const Coordinate* const group_rows;
  Pack<R, Coordinate> held[resident ? D : 1];
  int own[R];

  INLINE Sweep(const Metric& metric, const Plan& plan, const Task& task, Fold& fold)
      : metric(metric), plan(plan), task(task), fold(fold), d(D ? D : plan.n_features),
        group_rows(plan.rows + int64(task.group) * d * WARP * R) {
    if constexpr (resident) EACH (k, D) held[k] = fetch(k);
    EACH (r, R) own[r] = Plan::omit == OMIT_OWN ? plan.own[task.row(r)] : task.row(r);
  }

  INLINE Pack<R, Coordinate> fetch(int k) const {
    return load<R>(group_rows + (int64(k) * WARP + threadIdx.x % WARP) * R);
  }

  template <class Step>
  INLINE void each_feature(Step step) const {
    if constexpr (resident) {
      EACH (k, D) step(k, held[k]);
    } else {
      _Pragma("unroll 4") for (int k = 0; k < d; ++k) step(k, fetch(k));
    }
  }

  INLINE void measure(const Coordinate* columns, T (&raw)[R][C]) const {
    typename Metric::State state[R][C] = {};
    each_feature([&](int k, const Pack<R, Coordinate>& a) {
      const Pack<C, Coordinate> b = load<C>(columns + k * C);
      with_step(metric, k, [&](auto add) {
        EACH (r, R)
          EACH (c, C) add(state[r][c], a.at[r], b.at[c]);
      });
    });
    EACH (r, R)
      EACH (c, C) raw[r][c] = metric.finish(state[r][c]);
  }

#ifdef SPLIT
  // A pass of `resolve` costs about an eighth of a whole tile. After a tile with too many doubts, products pause for
  // longer each time. Both counts are the same in all lanes.
  static constexpr int MAX_PASSES = SPLIT ? 4 : 6, MAX_PAUSE = 15;
  int pause = 0, pause_left = 0;

  INLINE bool screened(int j, const T* columns, T (&raw)[R][C]) {
    if (any_lane(pause_left > 0)) return --pause_left, false;
    ProductTiles tiles{metric, d, task.first_row, task.end_row};
    tiles.screen(j, raw, [&](int r, int column, T low, T high) { return fold.doubts(r, column, low, high); });
    pause = pause_left = any_lane(tiles.passes() > MAX_PASSES) ? min(2 * pause + 1, int(MAX_PAUSE)) : 0;
    if (!pause) tiles.resolve(group_rows, columns, C, raw);
    return !pause;
  }
#else
  INLINE bool screened(int, const Coordinate*, T (&)[R][C]) const { return false; }
#endif

  INLINE void tile(int j, bool at_edge) {
    const Coordinate* columns = plan.columns + int64(j) * d;
    T raw[R][C];
    if (!screened(j, columns, raw)) measure(columns, raw);
    if (at_edge)
      EACH (r, R)
        EACH (c, C) {
          const bool omitted = Plan::omit == OMIT_LOWER ? j + c <= own[r] : Plan::omit && j + c == own[r];
          if (omitted || j + c < task.begin || j + c >= task.end) raw[r][c] = fold.absent();
        }
    fold.take(j, raw);
  }

  INLINE void visit(int begin, int end) {
    int j = max(begin, task.begin) / C * C;
    end = min(end, task.end);
    if constexpr (Plan::omit == OMIT_LOWER) {
      // A loop of their own makes the inner tiles straight-line code, in which arithmetic hides the special functions.
      // The choice is the same for the whole warp.
      if (j >= max(task.begin, task.end_row))
        _Pragma("unroll 1") for (; j + C <= end; j += C) tile(j, false);
      _Pragma("unroll 1") for (; j < end; j += C) tile(j, true);
    } else {
      _Pragma("unroll 1") for (; j < end; j += C) {
        bool at_edge = j < task.begin || j + C > task.end;
        if constexpr (Plan::omit != OMIT_NOTHING) EACH (r, R) at_edge |= unsigned(own[r] - j) < C;
        tile(j, at_edge);
      }
    }
    fold.flush();
  }

#if PRUNED
  // Rounding is monotone, so the distances to a box's nearest and farthest points bound those computed to its rows.
  INLINE bool opens(int node, int begin, int end) {
    T near[R] = {}, far[R] = {};
    const Bounds<Metric> norm{};
    const T* box = plan.boxes + 2 * int64(node) * d;
    each_feature([&](int k, const Pack<R, T>& a) {
      const Pack<2, T> side = load<2>(box + 2 * k);
      EACH (r, R) {
        const Reach reach(a.at[r], side.at[0], side.at[1]);
        add_nearest(metric, near[r], reach, k);
        if constexpr (Fold::swallows) add_farthest(metric, far[r], reach, k);
      }
    });
    EACH (r, R) near[r] = norm.at_least(near[r]), far[r] = norm.at_most(far[r]);
    bool open = false;
    if constexpr (Fold::swallows) {
      bool whole = begin >= task.begin && end <= task.end;
      if constexpr (Plan::omit == OMIT_LOWER) whole &= begin >= task.end_row;
      if constexpr (Plan::omit != OMIT_NOTHING) EACH (r, R) whole &= own[r] < begin || own[r] >= end;
      EACH (r, R) open |= fold.wants(r, node, near[r]) && !(whole && fold.covers(far[r]));
      if (any_lane(open)) return true;
      EACH (r, R)
        if (whole && fold.covers(far[r])) fold.take_whole_box(r, begin, end);
      return false;
    } else {
      EACH (r, R) open |= fold.wants(r, node, near[r]);
      return any_lane(open);
    }
  }

  // Node 1 is the root, and node i has children 2i and 2i + 1. Bit b of `pending` says that the sibling of the
  // ancestor b levels up is still to be seen. The group's middle row picks the nearer child for the whole warp.
  INLINE void run() {
    const int middle = (task.end_row - task.first_row) / 2;
    const Coordinate* pilot = group_rows + middle % WARP * R + middle / WARP;
    unsigned pending = 0;
    for (int node = 1, size = plan.tree_size;;) {
      const int begin = node * size - plan.tree_size, end = min(begin + size, plan.n_columns);
      if (begin < task.end && end > task.begin && opens(node, begin, end)) {
        if (size > plan.leaf_size) {
          const int axis = plan.axes[node];
          node *= 2, size /= 2, pending = 2 * pending + 1;
          node += pilot[int64(axis) * WARP * R] > plan.boxes[2 * ((node + 1LL) * d + axis)];
          continue;
        }
        visit(begin, end);
      }
      if (!pending) return;
      for (; pending % 2 == 0; pending /= 2) node /= 2, size *= 2;
      node ^= 1, pending ^= 1;
    }
  }
#else
  INLINE void run() {
    for (int j = task.begin / C * C; j < task.end; j += plan.leaf_size) visit(j, j + plan.leaf_size);
  }
#endif
};
