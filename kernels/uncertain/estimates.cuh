// Kernel density estimates with a Cauchy tail, as _engine/estimates.py describes them. Logarithms are to base 2.
#include "common/base.cuh"

enum { NORM, TAIL, STRETCH, RADIUS, MASS, N_TERMS };

struct Estimates {
  const T* points;
  const double* weights;
  const int64* bounds;
  const double *means, *scales, *widths, *terms;
  int d;
};

INLINE double quick_log2(double x) { return log2(x); }
#ifdef __CUDA_ARCH__
INLINE float quick_log2(float x) { return __log2f(x); }
#else
inline float quick_log2(float x) { return log2(x); }
#endif

// What one feature takes from the log of the tail.
INLINE T tail_drop(T z, T stretch) { return quick_log2(fma(z * z, stretch, T(1))); }
