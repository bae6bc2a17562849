// Arithmetic on "lanes": a float in a CUDA thread, or a vector of floats on a CPU.
// Everything built on this header is written once and runs on both.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define LGN_INLINE __host__ __device__ __forceinline__
#define LGN_UNROLL _Pragma("unroll")
#else
#define LGN_INLINE inline __attribute__((always_inline))
#define LGN_UNROLL _Pragma("GCC unroll 16")
#endif

namespace lgn {

// The integer types with as many lanes as V. cpu/simd.h adds the vector case.
template <class V>
struct Lanes {
  using Unsigned = uint32_t;
  static constexpr int count = 1;
  static LGN_INLINE float to_float(uint32_t x) { return float(int32_t(x)); }
  static LGN_INLINE float root(float x) { return sqrtf(x); }
  static LGN_INLINE V larger(V a, V b) { return a > b ? a : b; }
};

template <class To, class From>
LGN_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// x - 0 is x for every float, so compilers drop the subtraction; x + 0 is not, for -0.
template <class V>
LGN_INLINE V splat(float x) {
  return x - V{};
}

template <class V>
LGN_INLINE V larger(V a, V b) {
  return Lanes<V>::larger(a, b);
}

constexpr float kLn2 = 0.693147180559945f;

// These two take several values in step, since a CPU looks too little ahead to overlap one series with the next.

// exp(x) for x <= 80. Results that would be denormal, and slow, are zero.
template <int Count, class V>
LGN_INLINE void exponentials(V* x) {
  using U = typename Lanes<V>::Unsigned;
  constexpr float kSeries[] = {1 / 120.0f, 1 / 24.0f, 1 / 6.0f, 1 / 2.0f, 1.0f, 1.0f};
  V r[Count], series[Count];
  LGN_UNROLL
  for (int i = 0; i < Count; ++i) {
    const V shifted = x[i] * (1 / kLn2) + (12582912.0f + 127);  // 1.5 * 2^23 leaves round(x / ln 2) in the low bits
    r[i] = x[i] - (shifted - (12582912.0f + 127)) * kLn2, series[i] = splat<V>(1 / 720.0f);
    const auto is_tiny = x[i] < -80.0f;
    x[i] = is_tiny ? V{} : bit_cast<V>(bit_cast<U>(shifted) << 23), r[i] = is_tiny ? V{} : r[i];
  }
  LGN_UNROLL
  for (float term : kSeries) {
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) series[i] = series[i] * r[i] + term;
  }
  LGN_UNROLL
  for (int i = 0; i < Count; ++i) x[i] *= series[i];
}

// -log(x) for positive normal x, with a small relative error next to 1 as well.
template <int Count, class V>
LGN_INLINE void negative_logarithms(V* x) {
  using U = typename Lanes<V>::Unsigned;
  constexpr uint32_t kSqrtHalf = 0x3f3504f3, kOne = 0x3f800000;
  constexpr float kSeries[] = {2 / 5.0f, 2 / 3.0f, 2.0f};
  V s[Count], series[Count];
  LGN_UNROLL
  for (int i = 0; i < Count; ++i) {
    const U moved = bit_cast<U>(x[i]) + (kOne - kSqrtHalf);
    const V mantissa = bit_cast<V>((moved & 0x7fffffu) + kSqrtHalf);
    s[i] = (1.0f - mantissa) / (mantissa + 1.0f), series[i] = splat<V>(2 / 7.0f);
    x[i] = Lanes<V>::to_float(127u - (moved >> 23)) * kLn2;
  }
  LGN_UNROLL
  for (float term : kSeries) {
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) series[i] = series[i] * (s[i] * s[i]) + term;
  }
  LGN_UNROLL
  for (int i = 0; i < Count; ++i) x[i] += s[i] * series[i];
}

// 1 / sqrt(x) for positive normal x: halving the exponent gives a guess within 9%, and Newton's method the rest.
template <class V>
LGN_INLINE V inverse_root(V x) {
  using U = typename Lanes<V>::Unsigned;
  V y = bit_cast<V>(0x5f400000u - (bit_cast<U>(x) >> 1));
  LGN_UNROLL
  for (int step = 0; step < 4; ++step) y = y * (1.5f - 0.5f * x * y * y);
  return y;
}

template <class V>
struct Wave {
  V sine, cosine;
};

// For |x| up to a few hundred.
template <class V>
LGN_INLINE Wave<V> wave(V x) {
  using U = typename Lanes<V>::Unsigned;
  const V shifted = x * 0.318309886f + 12582912.0f, half_turns = shifted - 12582912.0f;
  const V r = (x - half_turns * 3.140625f) - half_turns * 9.67653590e-4f;  // pi in two parts
  const V q = r * r;
  V sine = splat<V>(1), cosine = splat<V>(1);
  LGN_UNROLL
  for (int n = 12; n > 0; n -= 2) {
    sine = 1.0f - sine * q * (1.0f / (n * (n + 1)));
    cosine = 1.0f - cosine * q * (1.0f / (n * (n - 1)));
  }
  const U sign = bit_cast<U>(shifted) << 31;
  return {bit_cast<V>(bit_cast<U>(V(r * sine)) ^ sign), bit_cast<V>(bit_cast<U>(cosine) ^ sign)};
}

struct BFloat16 {
  uint16_t bits;
};

// The upper halves of float bit patterns, rounded to nearest even.
template <class V>
LGN_INLINE typename Lanes<V>::Unsigned round_to_bfloat16(V x) {
  using U = typename Lanes<V>::Unsigned;
  const U bits = bit_cast<U>(x);
  return x == x ? (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16 : U{} + 0x7fc0u;
}

// 32 samples of one wire, the first in the lowest bit.
struct Packed {
  uint32_t bits;
};

// The distance between rows, as in lgn_lightning/kernels/rows.py. Rows of whole cache lines can be written without
// being fetched first, and threads share none. Nothing reads the padding.
template <class Element>
LGN_INLINE int64_t row_length(int64_t batch) {
  constexpr int64_t line = 64 / sizeof(Element);
  return batch <= 16 ? batch : (batch + line - 1) / line * line;
}
template <>
LGN_INLINE int64_t row_length<Packed>(int64_t batch) {
  return (batch + 31) / 32;
}

LGN_INLINE float read(const float* row, int64_t at) { return row[at]; }
LGN_INLINE float read(const BFloat16* row, int64_t at) { return bit_cast<float>(uint32_t(row[at].bits) << 16); }
LGN_INLINE float read(const Packed* row, int64_t at) { return float(row[at >> 5].bits >> (at & 31) & 1); }
LGN_INLINE void write(float* row, int64_t at, float x) { row[at] = x; }
LGN_INLINE void write(BFloat16* row, int64_t at, float x) { row[at].bits = uint16_t(round_to_bfloat16(x)); }

}  // namespace lgn
