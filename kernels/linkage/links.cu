// Folds a Links result over the rows of each cluster. A thread owns one entry of the table.
#include "common/base.cuh"

struct LinkTotals {
  const T* links;
  const T* shares;
  const int64* bounds;
  T* table;
  int64 stride;
  int64 width;
  int64 begin;
  int64 end;
  int first_cluster;
  int n_clusters;
  int64 n_lines;
  int largest;
};

KERNEL total_links(const LinkTotals self) {
  const int64 line = thread_index() / self.n_clusters, cluster = self.first_cluster + thread_index() % self.n_clusters;
  if (line >= self.n_lines) return;
  T* const entry = self.table + line * self.width + cluster;
  const int64 end = min(self.bounds[cluster + 1], self.end);
  double total = self.bounds[cluster] < self.begin ? *entry : 0;
  for (int64 row = max(self.bounds[cluster], self.begin); row < end; ++row) {
    const double link = self.links[line * self.stride + row - self.begin];
    total = self.largest ? fmax(total, link) : total + self.shares[row] * link;
  }
  *entry = T(total);
}
