// Adds each row's weighted distances to a float64 sum, one column after another, so that the bits are the CPU's. A
// thread owns R rows. If STOPS_EARLY, it also notes the first column before which a row's score beats that column's.
#include "sweep/sweep.cuh"

struct OrderedSums {
  const double* weights;
  double* sums;
  T* maxima;
  const double* totals;
  const double* gains;
  const double* bars;
  const int* bar_rows;
  int* stops;
  double loss;
  static constexpr int root = ROOT;
  static constexpr int stops_early = STOPS_EARLY;

  struct Fold : FoldDefaults {
    const OrderedSums& self;
    const Task& task;
    double sum[R];
    double total[R];
    T top[R] = {};
    int stop[R];

    INLINE Fold(const OrderedSums& self, const Plan&, const Task& task) : self(self), task(task) {
      EACH (r, R) {
        sum[r] = self.sums[task.row(r)];
        total[r] = stops_early ? self.totals[task.row(r)] : 0;
        stop[r] = NO_KEY;
      }
    }
    INLINE T absent() const { return 0; }

    INLINE void take(int j, T (&raw)[R][C]) {
      EACH (c, C)
        EACH (r, R) {
          if constexpr (stops_early) {
            const double score = total[r] * self.gains[j + c] - sum[r] * self.loss;
            const double bar = self.bars[j + c];
            if (score > bar || (score == bar && task.row(r) < self.bar_rows[j + c])) stop[r] = min(stop[r], j + c);
          }
          const T distance = root ? sqrt(raw[r][c]) : raw[r][c];
          sum[r] += distance * self.weights[j + c];
          top[r] = fmax(top[r], distance);
        }
    }

    INLINE void finish() {
      EACH (r, R) {
        self.sums[task.row(r)] = sum[r];
        self.maxima[task.row(r)] = top[r];
        if constexpr (stops_early) self.stops[task.row(r)] = stop[r] < task.end ? stop[r] : NO_KEY;
      }
    }
  };
};
