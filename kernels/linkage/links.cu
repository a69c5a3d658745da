// Folds a Links result over the rows of each cluster, where a thread owns one entry of the table, and searches that
// table, where a warp owns one line.
#include "common/base.cuh"

struct LinkTotals {
  const T* links;
  const T* shares;
  const int64* bounds;
  T* table;
  const double* begun;
  double* unfinished;
  int64 stride;
  int64 width;
  int64 begin;
  int64 end;
  int first_cluster;
  int n_clusters;
  int64 n_lines;
  int takes_largest;
};

KERNEL total_links(const LinkTotals self) {
  const int64 line = thread_index() / self.n_clusters;
  const int64 cluster = self.first_cluster + thread_index() % self.n_clusters;
  if (line >= self.n_lines) return;
  const int64 end = min(self.bounds[cluster + 1], self.end);
  double total = self.bounds[cluster] < self.begin ? self.begun[line] : 0;
  for (int64 row = max(self.bounds[cluster], self.begin); row < end; ++row) {
    const double link = self.links[line * self.stride + row - self.begin];
    total = self.takes_largest ? fmax(total, link) : total + self.shares[row] * link;
  }
  self.table[line * self.width + cluster] = T(total);
  if (end == self.end) self.unfinished[line] = total;
}

// Finds the lowest entry of each line but its own. Ties go to the lower cluster.
KERNEL lowest_links(const T* table, int64 n_lines, int64 width, const int64* own, double* costs, int64* nearest) {
  const int64 line = thread_index() / WARP;
  if (line >= n_lines) return;
  const int omitted = own[line];
  T least = infinity();
  int found = NO_KEY;
  const auto take = [&](T link, int cluster) {
    if (link < least || (link == least && cluster < found)) {
      least = link;
      found = cluster;
    }
  };
  for (int cluster = threadIdx.x % WARP; cluster < width; cluster += WARP)
    if (cluster != omitted) take(table[line * width + cluster], cluster);
  for (int gap = 1; gap < WARP; gap *= 2) take(__shfl_xor_sync(~0u, least, gap), __shfl_xor_sync(~0u, found, gap));
  if (threadIdx.x % WARP) return;
  costs[line] = least;
  nearest[line] = found;
}
