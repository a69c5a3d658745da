// Folds a Links result over the rows of each cluster. A thread owns one entry of the table.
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
