// The sweeps. A warp owns one task: a group of 32 R rows against one slice of the columns. Thread `lane` owns rows
// lane, lane + 32, ... of the group and takes the columns C at a time, with the R x C distances in registers.
// The dense sweep visits every column of the slice; the pruned one walks the box tree, nearer child first.
// Macros: METRIC, COORDINATE (T, or int for Boolean and Lookup), R, C, D (the features, or 0 if not fixed).
// Under the metric Products, both take their tiles from tensor cores, and measure only what the reducer doubts.
#include "sweep/metrics.cuh"
#ifdef SPLIT
#include "sweep/products.cuh"
#pragma from gpuclust._engine.device.cuda.launch import THREADS
#endif
#pragma from gpuclust._engine.sweep.contract import OMIT_NOTHING, OMIT_DIAGONAL, OMIT_OWN, OMIT_LOWER

using Metric = METRIC;
using Coordinate = COORDINATE;

// gpuclust/_engine/sweep/contract.py explains the fields.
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

struct Task {
  int group, slice;
  int first_row, end_row;  // the warp's rows
  int begin, end;          // its columns
  int64 slot;              // where this thread's first row goes in a [slice][stride] result
  INLINE int row(int r) const { return first_row + r * WARP + threadIdx.x % WARP; }
};

// A reducer's Fold is the state of one thread. It is constructed from (reducer, plan, task), and has these methods:
//   absent()                 gives the raw distance that stands for a pair which must not count.
//   take(j, raw)             takes a tile, in which raw[r][c] is from row r to column j + c.
//   wants(r, node, near)     says whether a column under `node`, at least `near` away, may change row r.
//   doubts(r, j, low, high)  says whether column j must be measured, or any value between the bounds can stand in.
// Only a pruned sweep calls `wants`, and only one under Products calls `doubts`. The other parts have defaults.
struct FoldDefaults {
  // If this is set, a box for which covers(far) holds goes to take_whole_box(r, begin, end), and is not measured.
  static constexpr bool takes_whole_boxes = false;
  INLINE void flush() {}  // called after at most a leaf of columns
  INLINE void finish() {}
};

// Whether a sum of roots may keep the product's value: it is then within 6e-6, three fifths of what is promised.
INLINE bool fit_for_roots(T low, T high) { return high - low <= T(4 * 6e-6) * low; }

template <class Fold>
struct Sweep {
  // Whether a thread keeps its rows in registers, of which they may take 64.
  static constexpr bool resident = D > 0 && D * R * sizeof(Coordinate) <= 256;
  const Metric& metric;
  const Plan& plan;
  const Task& task;
  Fold& fold;
  const int d;
  const Coordinate* const group_rows;
  Pack<R, Coordinate> held[resident ? D : 1];
  int own[R];  // the column that each row is itself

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
      constexpr int IN_FLIGHT = C * sizeof(T) > 128 ? 1 : 4;  // more of the widest columns would spill registers
      _Pragma("unroll IN_FLIGHT") for (int k = 0; k < d; ++k) step(k, fetch(k));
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
  static constexpr int MAX_PASSES = SPLIT ? 4 : 6;
  static constexpr int MAX_PAUSE = 15;
  int pause = 0;
  int pause_left = 0;
  // The most tiles that spill no registers. At capability 7.5, two blocks must also fit 64 KB of shared memory.
  static constexpr bool has_room = __CUDA_ARCH__ >= 800 && __CUDA_ARCH__ < 1000;
  static constexpr int TILES_WITHOUT_ROOM = SPLIT || Plan::omit == OMIT_LOWER ? 1 : 2;
  static constexpr int N_TILES = sizeof(T) == 8 || HELD > 16 ? 1 : has_room ? 4 - SPLIT : TILES_WITHOUT_ROOM;
  TilesAhead<N_TILES, THREADS> ahead;

  // Tries to fill the tile from products, and says whether it did.
  INLINE bool screened(int j, const T* columns, T (&raw)[R][C]) {
    if (any_lane(pause_left > 0)) {
      --pause_left;
      return false;
    }
    ProductTiles tiles{metric, d, task.first_row, task.end_row};
    const auto doubts = [&](int r, int column, T low, T high) { return fold.doubts(r, column, low, high); };
    tiles.screen(j, ahead.at(tiles, j, task.end), raw, doubts);
    pause = any_lane(tiles.passes() > MAX_PASSES) ? min(2 * pause + 1, int(MAX_PAUSE)) : 0;
    pause_left = pause;
    constexpr int IN_FLIGHT = HELD > 16 ? 2 : sizeof(T) == 8 ? 4 : 8;  // more would spill registers
    if (!pause) tiles.resolve<IN_FLIGHT>(group_rows, columns, C, raw);
    return !pause;
  }
#else
  INLINE bool screened(int, const Coordinate*, T (&)[R][C]) const { return false; }
#endif

  // Whether the tile from column j holds pairs that the plan omits.
  INLINE bool has_omitted_pairs(int j) const {
    if constexpr (Plan::omit == OMIT_LOWER) return j < task.end_row;
    bool found = false;
    if constexpr (Plan::omit != OMIT_NOTHING) EACH (r, R) found |= unsigned(own[r] - j) < C;
    return found;
  }

  INLINE bool juts_out_of_slice(int j) const { return j < task.begin || j + C > task.end; }

  // The two cases are tested apart, because most edges need only one, and each costs an instruction or two per pair.
  INLINE void blank_unwanted_pairs(int j, T (&raw)[R][C]) const {
    if (juts_out_of_slice(j))
      EACH (c, C) {
        const bool outside = unsigned(j + c - task.begin) >= unsigned(task.end - task.begin);
        EACH (r, R) raw[r][c] = outside ? fold.absent() : raw[r][c];
      }
    if (has_omitted_pairs(j))
      EACH (r, R)
        EACH (c, C) {
          const bool omitted = Plan::omit == OMIT_LOWER ? c <= own[r] - j : c == own[r] - j;
          raw[r][c] = omitted ? fold.absent() : raw[r][c];
        }
  }

  INLINE void tile(int j, bool may_be_at_edge) {
    const Coordinate* columns = plan.columns + int64(j) * d;
    T raw[R][C];
    if (!screened(j, columns, raw)) measure(columns, raw);
    if (may_be_at_edge) blank_unwanted_pairs(j, raw);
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
    }
    _Pragma("unroll 1") for (; j < end; j += C) tile(j, true);
    fold.flush();
  }

#if PRUNED
  // Whether any row of the warp must look into the box of a node.
  // Rounding is monotone, so the distances to a box's nearest and farthest points bound those computed to its rows.
  INLINE bool opens(int node, int begin, int end) {
    T near[R] = {};
    T far[R] = {};
    const Bounds<Metric> norm{};
    const T* box = plan.boxes + 2 * int64(node) * d;
    each_feature([&](int k, const Pack<R, T>& a) {
      const Pack<2, T> side = load<2>(box + 2 * k);
      EACH (r, R) {
        const Reach reach(a.at[r], side.at[0], side.at[1]);
        add_nearest(metric, near[r], reach, k);
        if constexpr (Fold::takes_whole_boxes) add_farthest(metric, far[r], reach, k);
      }
    });
    EACH (r, R) near[r] = norm.at_least(near[r]);
    EACH (r, R) far[r] = norm.at_most(far[r]);
    bool open = false;
    if constexpr (Fold::takes_whole_boxes) {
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

#ifdef SPLIT
  // Testing the boxes of a leaf and its parent loads two thirds as much as the leaf's products do, and within a clump
  // it closes none. So after a streak of open boxes, the two lowest levels go untested until a larger box is closed.
  static constexpr int STREAK = 8;
  int n_opened = 0;
  INLINE bool enters(int node, int size, int begin, int end) {
    if (n_opened >= STREAK && size <= 2 * plan.leaf_size) return true;
    n_opened = opens(node, begin, end) ? n_opened + 1 : 0;
    return n_opened > 0;
  }
#else
  INLINE bool enters(int node, int, int begin, int end) { return opens(node, begin, end); }
#endif

  // Node 1 is the root, and node i has children 2i and 2i + 1. Bit b of `pending` says that the sibling of the
  // ancestor b levels up is still to be seen. The group's middle row picks the nearer child for the whole warp.
  INLINE void run() {
    const int middle = (task.end_row - task.first_row) / 2;
    const Coordinate* pilot = group_rows + middle % WARP * R + middle / WARP;
    unsigned pending = 0;
    int node = 1;
    int size = plan.tree_size;  // the columns under the node
    while (true) {
      const int begin = node * size - plan.tree_size;
      const int end = min(begin + size, plan.n_columns);
      if (begin < task.end && end > task.begin && enters(node, size, begin, end)) {
        if (size > plan.leaf_size) {
          const int axis = plan.axes[node];
          const T start_of_right_child = plan.boxes[2 * ((2 * node + 1LL) * d + axis)];
          node = 2 * node + (pilot[int64(axis) * WARP * R] > start_of_right_child);
          size /= 2;
          pending = 2 * pending + 1;
          continue;
        }
        visit(begin, end);
      }
      if (!pending) return;
      const int levels_up = __ffs(pending) - 1;
      node = (node >> levels_up) ^ 1;
      size <<= levels_up;
      pending = (pending >> levels_up) ^ 1;
    }
  }
#else
  INLINE void run() {
    for (int j = task.begin / C * C; j < task.end; j += plan.leaf_size) visit(j, j + plan.leaf_size);
  }
#endif
};
