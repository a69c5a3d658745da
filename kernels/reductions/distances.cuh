// A block of the matrix. The sweep's rows run along the result's rows, so that a warp's stores are contiguous.
#include "sweep/sweep.cuh"

struct Distances {
  T* out;
  T factor;
  T second_factor;
  static constexpr int root = ROOT;
  static constexpr int mirrored = MIRRORED;
  static constexpr int has_factors = HAS_FACTORS;

  struct Fold : FoldDefaults {
    const Distances& self;
    const Plan& plan;
    const Task& task;
    INLINE Fold(const Distances& self, const Plan& plan, const Task& task) : self(self), plan(plan), task(task) {}
    INLINE T absent() const { return 0; }
    INLINE T scaled(T value) const { return has_factors ? value * self.factor * self.second_factor : value; }
    INLINE T* mirror(int r, int j) const { return self.out + int64(task.row(r)) * plan.n_rows + j; }

    INLINE void take(int j, T (&raw)[R][C]) {
      T* line = self.out + int64(j) * plan.n_rows + task.row(0);
      // Nearly every tile lies wholly inside the result and has no tiny value, and so needs no test for each pair.
      bool plain = j + C <= task.end && task.row(R - 1) < task.end_row;
      if constexpr (root) EACH (r, R) plain &= lowest(raw[r]) >= ORDINARY;
      if constexpr (mirrored) plain &= task.row(R - 1) < j;
      if (plain) {
        Pack<C, T> values[R];
        EACH (c, C) {
          EACH (r, R) values[r].at[c] = scaled(root ? sqrt_of_ordinary(raw[r][c]) : raw[r][c]);
          EACH (r, R) line[r * WARP] = values[r].at[c];
          line += plan.n_rows;
        }
        if constexpr (mirrored) EACH (r, R) {
          if (plan.n_rows % 4 == 0)  // which aligns every line
            *reinterpret_cast<Pack<C, T>*>(mirror(r, j)) = values[r];
          else
            EACH (c, C) mirror(r, j)[c] = values[r].at[c];
        }
        return;
      }
      EACH (c, C) {
        EACH (r, R)
          if (j + c < task.end && task.row(r) < task.end_row && (!mirrored || task.row(r) <= j + c)) {
            const T value = scaled(root ? sqrt(raw[r][c]) : raw[r][c]);
            line[r * WARP] = value;
            if constexpr (mirrored) mirror(r, j)[c] = value;
          }
        line += plan.n_rows;
      }
    }
  };
};
