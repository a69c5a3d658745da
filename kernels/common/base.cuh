// What every kernel shares. The launcher defines T, the working precision, before this text.
// NVRTC has no system headers, so the kernels include none.
#pragma from gpuclust._engine.device.cuda.launch import WARP
#pragma from gpuclust._engine.sweep.contract import NO_KEY

using int64 = long long;
using uint64 = unsigned long long;

// A loop that is always unrolled, so that the arrays which it indexes can stay in registers.
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < (n); ++i)
#define INLINE __device__ __forceinline__

// The launcher writes the __global__ entry point from the types of the arguments it is given and has it call this
// function, so a wrong array type or a misplaced field is a compile error and not a wrong answer.
#define KERNEL INLINE void

[[maybe_unused]] constexpr T LARGEST = T(sizeof(T) == 4 ? 3.4028234663852886e38 : 1.7976931348623157e308);

template <class To, class From>
INLINE To reinterpret(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}
INLINE T infinity() { return T(reinterpret<float>(0x7f800000u)); }

// Non-negative floats sort as their bit patterns do.
INLINE uint64 bits_of(float value) { return reinterpret<unsigned>(value); }
INLINE uint64 bits_of(double value) { return reinterpret<uint64>(value); }

// A bit pattern that sorts as the value does, whatever its sign.
INLINE unsigned sortable(float value) {
  const unsigned bits = reinterpret<unsigned>(value);
  return bits >> 31 ? ~bits : bits | 1u << 31;
}
INLINE uint64 sortable(double value) {
  const uint64 bits = reinterpret<uint64>(value);
  return bits >> 63 ? ~bits : bits | 1ull << 63;
}

// N adjacent values, fetched with the widest loads. The address must be a multiple of N values.
template <int N, class V>
struct alignas(N * sizeof(V) < 16 ? N * sizeof(V) : 16) Pack {
  V at[N];
};
template <int N, class V>
INLINE Pack<N, V> load(const V* address) {
  return *reinterpret_cast<const Pack<N, V>*>(address);
}

template <int N>
INLINE T lowest(const T (&values)[N]) {
  T low = values[0];
  EACH (c, N) low = fmin(low, values[c]);
  return low;
}

INLINE int64 thread_index() { return blockIdx.x * int64(blockDim.x) + threadIdx.x; }

// The quick forms in float32 are the hardware's approximations, good to 2 units in the last place.
// They feed sums only, never a comparison of distances.
INLINE double quick_exp2(double x) { return exp2(x); }
INLINE double quick_sqrt(double x) { return sqrt(x); }

// The correctly rounded root of a finite argument of at least ORDINARY.
[[maybe_unused]] constexpr float ORDINARY = 1e-30f;
INLINE double sqrt_of_ordinary(double x) { return sqrt(x); }

INLINE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
INLINE float quick_sqrt(float x) {
  asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// The steps of the compiler's own correctly rounded root, less its branch per value for zero and tiny arguments.
INLINE float sqrt_of_ordinary(float x) {
  float inverse;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
  const float guess = x * inverse;
  return fma(fma(-guess, guess, x), 0.5f * inverse, guess);
}

// Tells the compiler that all lanes hold this value, so that it can keep it, and what follows from it, once per warp.
INLINE int same_in_all_lanes(int value) { return __shfl_sync(~0u, value, 0); }
INLINE bool any_lane(bool condition) { return __any_sync(~0u, condition); }

// Integer addition gives the same total in any order, which floating-point atomics would not.
INLINE int64 add_atomically(int64* total, int64 amount) { return int64(atomicAdd((uint64*)total, uint64(amount))); }

// Adds to totals[c] the sum of parts[c] over the warp, rounded to an integer. At each step a lane gives half of its
// values to a partner and takes over the other half, so that lane c ends with column c after only N shuffles or so.
template <int N>
INLINE void add_across_lanes(int64* totals, T (&parts)[N]) {
  const int lane = threadIdx.x % WARP;
  _Pragma("unroll") for (int half = N / 2; half > 0; half /= 2) {
    const bool upper = lane & half;
    EACH (c, N / 2)
      if (c < half) {
        const T kept = upper ? parts[c + half] : parts[c];
        const T given = upper ? parts[c] : parts[c + half];
        parts[c] = kept + __shfl_xor_sync(~0u, given, half);
      }
  }
  _Pragma("unroll") for (int gap = N; gap < WARP; gap *= 2) parts[0] += __shfl_xor_sync(~0u, parts[0], gap);
  if (lane < N && parts[0] > 0) add_atomically(totals + lane, llrint(parts[0]));
}
