// Distances between sparse rows. A launch holds `count` panels of a block's rows, from panel `first` on. A feature's
// values in one panel lie at panels[slots[panel][feature]][row], and slot 0 stays zero. Settings: OUT.
#include "sparse/sparse.cuh"

#pragma from gpuclust._engine.sparse.cuda import PANEL

constexpr int PER_LANE = PANEL / WARP;

// Mirrors gpuclust/_engine/sparse/table.py.
struct Block {
  const int* rows;
  const int* columns;
  OUT* out;
  int n_rows;
  int n_columns;
  double doubt;
  int root;
  double factor;
  double second_factor;
};

// A thread owns one row.
KERNEL row_sizes(const Sparse table, int64 count, double* out) {
  const int64 row = thread_index();
  if (row < count) out[row] = table.direct(table.bounds[row], table.bounds[row + 1], 0, 0);
}

// A warp owns one row. Every entry has a slot to offer, and in the first launch each feature claims the highest.
// Once they are `claimed`, a second launch writes the values.
KERNEL load_panels(const Sparse table, const Block block, int64 first, int64 count, int* slots, double* panels,
                   const int64* starts, int claimed) {
  const int64 place = thread_index() / WARP;
  const int64 i = first * PANEL + place;
  if (place >= count * PANEL || i >= block.n_rows) return;
  const int64 begin = table.bounds[block.rows[i]], end = table.bounds[block.rows[i] + 1];
  for (int64 entry = begin + threadIdx.x % WARP; entry < end; entry += WARP) {
    int* slot = slots + place / PANEL * table.n_features + table.features[entry];
    if (claimed) panels[int64(*slot) * PANEL + place % PANEL] = table.values[entry];
    else atomicMax(slot, int(starts[i] - starts[first * PANEL] + entry - begin + 1));
  }
}

template <int TERM>
INLINE void add_column(const Sparse& table, int column, const int* slots, const double* lanes,
                       double (&common)[PER_LANE]) {
  const int64 end = table.bounds[column + 1];
  _Pragma("unroll 4") for (int64 entry = table.bounds[column]; entry < end; ++entry) {
    const auto values = load<PER_LANE>(lanes + int64(slots[table.features[entry]]) * PANEL);
    EACH (r, PER_LANE) common[r] = table.add_common<TERM>(common[r], values.at[r], entry);
  }
}

// A warp owns one column against one panel, and a thread PER_LANE adjacent rows. Warps that run together share a panel.
KERNEL fill(const Sparse table, const Block block, int64 first, int64 count, const int* slots, const double* panels) {
  const int64 panel = thread_index() / WARP / block.n_columns;
  const int64 j = thread_index() / WARP % block.n_columns;
  if (panel >= count) return;
  const int lane = threadIdx.x % WARP * PER_LANE;
  const int column = block.columns[j];
  slots += panel * table.n_features;
  double common[PER_LANE] = {};
  if (table.term == SQUARES) add_column<SQUARES>(table, column, slots, panels + lane, common);
  else if (table.term == GAPS) add_column<GAPS>(table, column, slots, panels + lane, common);
  else add_column<MISMATCHES>(table, column, slots, panels + lane, common);
  EACH (r, PER_LANE) {
    const int64 i = (first + panel) * PANEL + lane + r;
    if (i >= block.n_rows) return;
    const OUT raw = OUT(table.raw(common[r], block.rows[i], column, block.doubt));
    block.out[j * block.n_rows + i] = OUT(block.root ? sqrt(raw) : raw) * OUT(block.factor) * OUT(block.second_factor);
  }
}

// A thread owns one pair.
KERNEL paired(const Sparse table, const int* first, const int* second, int64 count, double doubt, double* out) {
  const int64 pair = thread_index();
  if (pair >= count) return;
  const int row = first[pair], column = second[pair];
  double common = 0;
  const int64 end_i = table.bounds[row + 1], end_j = table.bounds[column + 1];
  for (int64 i = table.bounds[row], j = table.bounds[column]; i < end_i && j < end_j;) {
    const int a = table.features[i], b = table.features[j];
    if (a == b) {
      if (table.term == SQUARES) common = table.add_common<SQUARES>(common, table.values[i], j);
      else if (table.term == GAPS) common = table.add_common<GAPS>(common, table.values[i], j);
      else common = table.add_common<MISMATCHES>(common, table.values[i], j);
    }
    i += a <= b;
    j += b <= a;
  }
  out[pair] = table.raw(common, row, column, doubt);
}
