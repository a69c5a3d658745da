// The half-precision codes of wide rows, of which tensor cores take products.
// gpuclust/_engine/sweep/dot_product_bounds.py says how they bound a distance.
// Macros: SPLIT, whether each code has a second part, which holds what the first rounded away.
#include "common/base.cuh"
#pragma from gpuclust._engine.sweep.cuda.quantize import CHUNK

constexpr int PARTS = 1 + SPLIT;

// Eight codes, which one lane loads at once. The four fragments of a quad of lanes are one row's chunk.
using Fragment = Pack<4, unsigned>;

struct QuantizedRows {
  int* words;  // [row / 32][chunk][part][row % 4][row % 32 / 4][fragment], so that a warp's load is contiguous
  T* scales;
  T* norms;
  T* margins;

  static constexpr int STEP = 4 * WARP;  // fragments from one part of a row to its next
  INLINE Fragment* first_of(int row, int chunks) const {
    Fragment* const of_32_rows = (Fragment*)words + int64(row / WARP) * chunks * PARTS * STEP;
    return of_32_rows + row % 4 * WARP + row % WARP / 4 * 4;
  }
};

INLINE unsigned short to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
INLINE float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
