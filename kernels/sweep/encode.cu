// Makes the codes of wide rows. A thread owns one row; those past the last repeat it.
#include "sweep/codes.cuh"

struct Quantization {
  const T* origin;
  double share;
  double per_norm;
  double floor;
  double ceiling;
  int n_features;
};

constexpr double LENGTH = 1 << 14;  // of a vector of codes, so that none overflows and few are subnormal

KERNEL encode(const T* data, int n, int count, const Quantization quantization, const QuantizedRows codes) {
  const int64 row = thread_index();
  if (row >= count) return;
  const int d = quantization.n_features;
  const int chunks = (d + CHUNK - 1) / CHUNK;
  const T* values = data + min(row, n - 1LL) * d;
  const auto centred = [&](int k) { return double(values[k]) - quantization.origin[k]; };
  double square = quantization.floor;
  _Pragma("unroll 8") for (int k = 0; k < d; ++k) square = fma(centred(k), centred(k), square);
  const bool fits = square <= quantization.ceiling;  // a row that is too long gets an infinite margin
  const double scale = T(fits ? sqrt(square) / LENGTH : 1);
  codes.scales[row] = T(scale);
  const double inverse = 1 / scale;

  double norm = 0;    // the squared length of the codes
  double errors = 0;  // and that of what they leave out
  Fragment* const out = codes.first_of(row, chunks);
  for (int fragment = 0; fragment < 4 * chunks; ++fragment) {
    Fragment parts[PARTS] = {};
    EACH (i, 8) {
      const int k = 8 * fragment + i;
      const double exact = fits && k < d ? centred(k) * inverse : 0;
      double coded = 0;
      EACH (part, PARTS) {
        const unsigned short code = to_half(float(exact - coded));
        parts[part].at[i / 2] |= unsigned(code) << 16 * (i % 2);
        coded += from_half(code);
      }
      norm = fma(coded, coded, norm);
      errors = fma(exact - coded, exact - coded, errors);
    }
    EACH (part, PARTS) out[(fragment / 4 * PARTS + part) * QuantizedRows::STEP + fragment % 4] = parts[part];
  }
  norm = norm * scale * scale;
  codes.norms[row] = T(norm);
  const double of_rest = errors * (2.01 / quantization.share) * scale * scale;
  codes.margins[row] = fits ? T(of_rest + quantization.per_norm * norm + quantization.floor) : infinity();
}
