// The k-d order. Each cell of `cell_size` rows gets an axis and is sorted along it, which parts it into smaller cells.
// A block sorts a run of RUN places in shared memory, and the runs of a larger cell are then merged.
// A row's key holds its position along the axis in the high word and its number in the low one. So no two keys tie,
// and the keys are also the order so far. Macros: THREADS.
#include "common/base.cuh"
#pragma from gpuclust._engine.sweep.contract import TREE_LEAF
#pragma from gpuclust._engine.sweep.cuda.tree import RUN

constexpr int PROBES = 32;        // the rows of a cell from which its spread is estimated
constexpr uint64 NO_ROW = ~0ull;  // the key of a place past the last row

// What a block owns, and the steps that all of its threads take together.
struct Run {
  const T* data;
  int n;
  int d;
  int first;     // place
  int length;    // a power of two
  uint64* keys;  // these three are in shared memory
  uint64* bids;  // for each cell, the largest spread in the high word, and its feature in the low one
  T* anchors;    // for each cell, the position of one of its rows

  // `row_at(place)` is the row at any place of the run's cells.
  template <class RowAt>
  INLINE void choose_axes(int cell_size, RowAt row_at) const {
    const int begin = first / cell_size * cell_size;
    const int n_cells = (min(first + length, n) - begin + cell_size - 1) / cell_size;
    const auto probe = [&](int cell, int p, int feature) {
      const int start = begin + cell * cell_size;
      return data[int64(row_at(start + int(int64(p) * min(cell_size, n - start) / PROBES))) * d + feature];
    };
    if (threadIdx.x < n_cells) bids[threadIdx.x] = 0;
    __syncthreads();
    for (int64 i = threadIdx.x; i < int64(n_cells) * d; i += THREADS) {
      const int cell = i / d;
      const int feature = i % d;
      const T origin = probe(cell, 0, feature);
      T sum = 0;
      T sq_sum = 0;
      _Pragma("unroll 8") for (int p = 1; p < PROBES; ++p) {
        const T offset = (probe(cell, p, feature) - origin) / PROBES;
        sum += offset;
        sq_sum = fma(offset, offset, sq_sum);
      }
      const T spread = fmax(sq_sum - sum * sum / PROBES, T(0));
      atomicMax(bids + cell, bits_of(spread) >> (8 * sizeof(T) - 32) << 32 | unsigned(feature));
    }
    __syncthreads();
    if (threadIdx.x < n_cells) anchors[threadIdx.x] = probe(threadIdx.x, PROBES / 2, unsigned(bids[threadIdx.x]));
    __syncthreads();
  }

  // The order only steers pruning, so 32 bits will do for a position. It is measured from a row of the cell, where it
  // is then finest, so that neither outliers nor a distant origin coarsen it.
  // The nodes of the cell that are larger than `part_size` all get its axis.
  INLINE void make_keys(int cell_size, int part_size, int tree_size, int* axes) const {
    for (int i = threadIdx.x; i < min(length, n - first); i += THREADS) {
      const int cell = i / cell_size;
      const int axis = unsigned(bids[cell]);
      const unsigned row = unsigned(keys[i]);
      keys[i] = uint64(sortable(float(data[int64(row) * d + axis] - anchors[cell]))) << 32 | row;
      for (int size = 2 * part_size; size <= cell_size && ((first + i) & (size - 1)) == 0; size *= 2)
        axes[(tree_size + first + i) / size] = axis;
    }
    __syncthreads();
  }

  // Batcher's bitonic network, on each stretch of `size` places. The first step of a merge pairs mirror images, so
  // that every stretch ends up rising.
  INLINE void sort(int size) const {
    for (int merged = 2; merged <= size; merged *= 2)
      for (int gap = merged / 2; gap > 0; gap /= 2) {
        const int flipped_bits = 2 * gap == merged ? merged - 1 : gap;
        _Pragma("unroll 1") for (int pair = threadIdx.x; pair < length / 2; pair += THREADS) {
          const int low = pair + (pair & -gap);
          const int high = low ^ flipped_bits;
          const uint64 a = keys[low], b = keys[high];
          if (b < a) keys[low] = b, keys[high] = a;
        }
        __syncthreads();
      }
  }
};

// Sorts each run along the axis of its cell, into `after`. If a run holds whole cells, it goes on to the leaves, and
// writes the finished `order`. A null `before` stands for the rows as they were given.
KERNEL sort_runs(const T* data, int n, int d, int tree_size, int cell_size, int part_size, const uint64* before,
                 uint64* after, int* order, int* axes) {
  __shared__ uint64 keys[RUN];
  __shared__ uint64 bids[RUN / TREE_LEAF];
  __shared__ T anchors[RUN / TREE_LEAF];
  const Run run{data, n, d, int(blockIdx.x) * RUN, min(tree_size, int(RUN)), keys, bids, anchors};
  const auto row_before = [&](int place) { return before ? unsigned(before[place]) : unsigned(place); };
  const int n_rows = min(run.length, n - run.first);
  for (int i = threadIdx.x; i < run.length; i += THREADS) keys[i] = i < n_rows ? row_before(run.first + i) : NO_ROW;
  __syncthreads();

  if (cell_size > RUN) {
    run.choose_axes(cell_size, row_before);
    run.make_keys(cell_size, part_size, tree_size, axes);
    run.sort(RUN);
    for (int i = threadIdx.x; i < n_rows; i += THREADS) after[run.first + i] = keys[i];
    return;
  }
  for (; cell_size > TREE_LEAF; cell_size /= 2) {
    run.choose_axes(cell_size, [&](int place) { return unsigned(keys[place - run.first]); });
    run.make_keys(cell_size, cell_size / 2, tree_size, axes);
    run.sort(cell_size);
  }
  for (int i = threadIdx.x; i < n_rows; i += THREADS) order[run.first + i] = int(unsigned(keys[i]));
}

// Merges sorted stretches of `size` keys into stretches of `merged_size`; both are powers of two. A thread owns one
// key, whose new place is the number of lower keys in all of those stretches.
KERNEL merge_runs(const uint64* before, int n, int size, int merged_size, uint64* after) {
  const int64 i = thread_index();
  if (i >= n) return;
  const uint64 key = before[i];
  const int first = int(i) & -merged_size;
  int place = first;
  for (int begin = first; begin < min(first + merged_size, n); begin += size) {
    const int last = min(begin + size, n) - 1;
    int lower = begin;  // every key before this place is lower
    for (int step = size / 2; step > 0; step /= 2) lower += before[min(lower + step - 1, last)] < key ? step : 0;
    lower = min(lower, last);
    place += lower - begin + (before[lower] < key);
  }
  after[place] = key;
}
