// Kernel density estimates with a Cauchy tail, as _engine/uncertain/structs.py describes them. Logarithms are to base 2.
#include "common/base.cuh"

struct Estimates {
  const T* points;
  const double* weights;
  const int64* bounds;
  const double *means, *scales, *widths;
  const double *log_norms, *log_tails, *stretches, *radii, *log_masses;
  int d;
};

INLINE double quick_log2(double x) { return log2(x); }
INLINE float quick_log2(float x) { return __log2f(x); }

// What one feature takes from the log of the tail.
INLINE T tail_drop(T z, T stretch) { return quick_log2(fma(z * z, stretch, T(1))); }
