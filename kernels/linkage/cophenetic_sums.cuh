// Sums the moments of distance and cophenetic height, from each row to the later columns of a tree's leaf order. A
// thread owns R rows. Each carries the highest merge that it has passed, which is the one that joins it to the column.
#include "sweep/sweep.cuh"

struct CopheneticSums {
  const int* ranks;
  const double* heights;
  double* sums;
  double centre;
  double scale;
  static constexpr int root = ROOT;

  struct Fold : FoldDefaults {
    const CopheneticSums& self;
    const Plan& plan;
    const Task& task;
    int rank[R];
    double height[R] = {};
    double plain[R] = {};
    double squares[R] = {};
    double products[R] = {};

    INLINE Fold(const CopheneticSums& self, const Plan& plan, const Task& task) : self(self), plan(plan), task(task) {
      EACH (r, R) rank[r] = -1;
    }
    INLINE T absent() const { return -1; }

    INLINE void take(int j, T (&raw)[R][C]) {
      EACH (c, C)
        EACH (r, R)
          if (raw[r][c] >= 0) {
            if (rank[r] < self.ranks[j + c]) {
              rank[r] = self.ranks[j + c];
              height[r] = self.heights[j + c];
            }
            const double x = ((root ? sqrt(raw[r][c]) : raw[r][c]) - self.centre) * self.scale;
            plain[r] += x;
            squares[r] = fma(x, x, squares[r]);
            products[r] = fma(x, height[r], products[r]);
          }
    }

    INLINE void finish() {
      EACH (r, R) {
        double* sums = self.sums + task.row(r);
        sums[0] = plain[r];
        sums[plan.stride] = squares[r];
        sums[2 * plan.stride] = products[r];
      }
    }
  };
};
