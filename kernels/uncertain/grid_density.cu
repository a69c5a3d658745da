// Log kernel density estimates at the nodes of a grid. A thread owns one estimate at N nodes on each of N lines:
// a Gaussian is a product over the features, so 2 N exponentials per point serve N * N nodes.
#include "uncertain/estimates.cuh"

constexpr int N = 8;
constexpr int LEADING = 3;  // the most features before the last

struct GridDensity {
  const double* lines;
  int n_lines;
  const double* axis;
  int n_nodes;
  const int *slots, *spans;
  int64 first_column, n_columns;
  T* table;
};

KERNEL grid_density(Estimates columns, GridDensity job) {
  const int n_groups = job.n_lines / N, n_tiles = n_groups * ((job.n_nodes + N - 1) / N), d = columns.d;
  const int64 column = thread_index() / n_tiles, j = job.first_column + column;
  if (column >= job.n_columns) return;
  const int tile = thread_index() - column * n_tiles, line = tile % n_groups * N, node = tile / n_groups * N;
  bool wanted = false;
  EACH (l, N) wanted |= job.spans[2 * (line + l)] < node + N && job.spans[2 * (line + l) + 1] > node;
  if (!wanted) return;

  const auto to_z = [&](double x, int k) { return T((x - columns.means[j * d + k]) * columns.scales[j * d + k]); };
  T lines[LEADING][N], axis[N], sums[N][N] = {};
  EACH (k, LEADING)
    EACH (l, N) lines[k][l] = k < d - 1 ? to_z(job.lines[k * job.n_lines + line + l], k) : T(0);
  EACH (r, N) axis[r] = to_z(job.axis[node + r], d - 1);

  for (int64 b = columns.bounds[j]; b < columns.bounds[j + 1]; ++b) {
    const T* point = columns.points + b * (d + 1);
    T exponents[N], factors[N];
    EACH (l, N) exponents[l] = point[d];
    EACH (k, LEADING)
      if (k < d - 1)
        EACH (l, N) exponents[l] = fma(point[k] - lines[k][l], lines[k][l] - point[k], exponents[l]);
    EACH (r, N) factors[r] = quick_exp2((point[d - 1] - axis[r]) * (axis[r] - point[d - 1]));
    EACH (l, N) {
      const T factor = quick_exp2(exponents[l]);
      EACH (r, N) sums[l][r] = fma(factor, factors[r], sums[l][r]);
    }
  }

  const double* terms = columns.terms + j * N_TERMS;
  const T stretch = terms[STRETCH], peak = terms[TAIL], norm = terms[NORM];
  EACH (r, N) axis[r] = tail_drop(axis[r], stretch);
  EACH (l, N) {
    T line_tail = peak;
    EACH (k, LEADING) line_tail -= tail_drop(lines[k][l], stretch);
    EACH (r, N) {
      const int slot = node + r < job.n_nodes ? job.slots[(line + l) * job.n_nodes + node + r] : -1;
      const T tail = line_tail - axis[r], value = sums[l][r] > 0 ? quick_log2(sums[l][r] + quick_exp2(tail)) : tail;
      if (slot >= 0) job.table[slot * job.n_columns + column] = value + norm;
    }
  }
}
