// For a sweep that pairs each row with the columns of its own cluster alone.
#include "sweep/sweep.cuh"

// The clusters of a thread's rows.
struct OwnClusters {
  int cluster[R];

  INLINE OwnClusters(const int* row_clusters, const Task& task) {
    EACH (r, R) cluster[r] = row_clusters[task.row(r)];
  }

  INLINE void hide_others(const int* clusters_of_tile, T (&raw)[R][C]) const {
    const Pack<C, int> others = load<C>(clusters_of_tile);
    EACH (r, R)
      EACH (c, C) raw[r][c] = others.at[c] == cluster[r] ? raw[r][c] : infinity();
  }
};
