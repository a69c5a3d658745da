// Log densities at the nodes of a grid. A thread owns one estimate at N nodes on each of N lines.
// A Gaussian is a product over the features, so 2 N exponentials for each point serve N * N nodes.
#include "uncertain/kde.cuh"
#pragma from gpuclust._engine.uncertain.structs import NODE_RUN

constexpr int N = NODE_RUN;
constexpr int MAX_LEADING = 3;  // The most features before the last.

struct GridDensity {
  const double* lines;
  int n_lines;
  const double* axis;
  int n_nodes;
  const int *slots, *first_nodes, *end_nodes;
  int64 first_column, n_columns;
  T* table;
};

KERNEL grid_density(Estimates columns, GridDensity job) {
  const int d = columns.d;
  const int n_line_groups = job.n_lines / N;
  const int n_tiles = n_line_groups * ((job.n_nodes + N - 1) / N);
  const int64 column = thread_index() / n_tiles;
  if (column >= job.n_columns) return;
  const int64 j = job.first_column + column;
  const int tile = thread_index() - column * n_tiles;
  const int line = tile % n_line_groups * N;
  const int node = tile / n_line_groups * N;
  bool is_wanted = false;
  EACH (l, N) is_wanted |= job.first_nodes[line + l] < node + N && job.end_nodes[line + l] > node;
  if (!is_wanted) return;

  const auto to_z = [&](double x, int k) { return T((x - columns.means[j * d + k]) * columns.scales[j * d + k]); };
  T lines[MAX_LEADING][N], axis[N];
  EACH (k, MAX_LEADING)
    EACH (l, N) lines[k][l] = k < d - 1 ? to_z(job.lines[k * job.n_lines + line + l], k) : T(0);
  EACH (r, N) axis[r] = to_z(job.axis[node + r], d - 1);

  T sums[N][N] = {};
  for (int64 b = columns.bounds[j]; b < columns.bounds[j + 1]; ++b) {
    const T* point = columns.points + b * (d + 1);
    T line_exponents[N], axis_factors[N];
    EACH (l, N) line_exponents[l] = point[d];
    EACH (k, MAX_LEADING)
      if (k < d - 1)
        EACH (l, N) line_exponents[l] = fma(point[k] - lines[k][l], lines[k][l] - point[k], line_exponents[l]);
    EACH (r, N) axis_factors[r] = quick_exp2((point[d - 1] - axis[r]) * (axis[r] - point[d - 1]));
    EACH (l, N) {
      const T line_factor = quick_exp2(line_exponents[l]);
      EACH (r, N) sums[l][r] = fma(line_factor, axis_factors[r], sums[l][r]);
    }
  }

  const T stretch = columns.stretches[j];
  const T log_tail = columns.log_tails[j];
  const T log_norm = columns.log_norms[j];
  T axis_drops[N];
  EACH (r, N) axis_drops[r] = tail_drop(axis[r], stretch);
  EACH (l, N) {
    T line_tail = log_tail;
    EACH (k, MAX_LEADING) line_tail -= tail_drop(lines[k][l], stretch);
    EACH (r, N) {
      const int slot = node + r < job.n_nodes ? job.slots[(line + l) * job.n_nodes + node + r] : -1;
      const T tail = line_tail - axis_drops[r];
      const T value = sums[l][r] > 0 ? quick_log2(sums[l][r] + quick_exp2(tail)) : tail;
      if (slot >= 0) job.table[slot * job.n_columns + column] = value + log_norm;
    }
  }
}
