// `Nearest` among the columns of the row's own cluster. A thread owns R rows.
#include "density/clusters.cuh"
#include "reductions/nearest.cuh"

struct NearestInCluster {
  Nearest nearest;
  const int* row_clusters;
  const int* column_clusters;

  struct Fold : Nearest::Fold {
    const int* column_clusters;
    const OwnClusters own;

    INLINE Fold(const NearestInCluster& self, const Plan& plan, const Task& task)
        : Nearest::Fold(self.nearest, plan, task), column_clusters(self.column_clusters), own(self.row_clusters, task) {}

    INLINE void take(int j, T (&raw)[R][C]) {
      own.hide_others(column_clusters + j, raw);
      Nearest::Fold::take(j, raw);
    }
  };
};
