// The widest vector of floats that the build targets: AVX-512, AVX2, or 128 bits (NEON, SSE2).
#pragma once

#include <type_traits>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#include "../lanes.h"

namespace lgn {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Unsigneds = uint32_t __attribute__((vector_size(4 * kLanes)));
using Quad = float __attribute__((vector_size(16)));
using Halves = uint16_t __attribute__((vector_size(2 * kLanes)));

template <>
struct Lanes<Floats> {
  using Unsigned = Unsigneds;
  static constexpr int count = kLanes;
  static LGN_INLINE Floats to_float(Unsigneds x) { return __builtin_convertvector((Ints)x, Floats); }
  // Beside another comparison of the two, GCC would make this a blend.
  static LGN_INLINE Floats larger(Floats a, Floats b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
    return _mm256_max_ps(a, b);
#else
    return a > b ? a : b;
#endif
  }
  static LGN_INLINE Floats root(Floats x) {
#if defined(__AVX512F__)
    return _mm512_sqrt_ps(x);
#elif defined(__AVX2__)
    return _mm256_sqrt_ps(x);
#elif defined(__SSE2__)
    return _mm_sqrt_ps(x);
#else
    return Floats{sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
#endif
  }
};

template <size_t... I>
constexpr Unsigneds number_lanes(std::index_sequence<I...>) {
  return Unsigneds{uint32_t(I)...};
}
constexpr Unsigneds kLaneNumbers = number_lanes(std::make_index_sequence<kLanes>{});

template <class V>
LGN_INLINE V load_bytes(const void* from) {
  V v;
  memcpy(&v, from, sizeof v);
  return v;
}

LGN_INLINE Floats load_vector(const float* row, int64_t at) { return load_bytes<Floats>(row + at); }

LGN_INLINE Floats load_vector(const BFloat16* row, int64_t at) {
  const Halves halves = load_bytes<Halves>(row + at);
  // GCC widens the generic conversion half a vector at a time.
#if defined(__AVX512F__)
  return (Floats)((Unsigneds)_mm512_cvtepu16_epi32((__m256i)halves) << 16);
#elif defined(__AVX2__)
  return (Floats)((Unsigneds)_mm256_cvtepu16_epi32((__m128i)halves) << 16);
#else
  return (Floats)(__builtin_convertvector(halves, Unsigneds) << 16);
#endif
}

// The bits above those are unspecified.
template <int Count = kLanes>
LGN_INLINE uint32_t load_bits(const Packed* row, int64_t at) {
  if (kLanes == 16 && Count == 16 && at % 16 == 0)
    return load_bytes<uint16_t>(reinterpret_cast<const char*>(row) + (at >> 3));
  if (at % Count == 0) return row[at >> 5].bits >> (at & 31);
  const int shift = at & 31;
  return row[at >> 5].bits >> shift | (shift + Count > 32 ? row[(at >> 5) + 1].bits << (32 - shift) : 0);
}

LGN_INLINE Floats floats_of(uint32_t bits, Unsigneds places) {
  return Lanes<Floats>::to_float((Unsigneds{} + bits) >> places & 1);
}

LGN_INLINE Floats load_vector(const Packed* row, int64_t at) {
  const uint32_t bits = load_bits(row, at);
#if defined(__AVX512F__)
  return _mm512_maskz_mov_ps(__mmask16(bits), splat<Floats>(1));
#else
  return floats_of(bits, kLaneNumbers);
#endif
}

template <class V, class Element>
LGN_INLINE V load(const Element* row, int64_t at) {
  if constexpr (Lanes<V>::count == 1)
    return read(row, at);
  else
    return load_vector(row, at);
}

// sum + factor * the row's values
template <class V, class Element>
LGN_INLINE V add_scaled(V sum, V factor, const Element* row, int64_t at) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<Element, Packed> && Lanes<V>::count > 1)
    return _mm512_mask_add_ps(sum, __mmask16(load_bits(row, at)), sum, factor);
#endif
  return sum + factor * load<V>(row, at);
}

using UnalignedFloats = float __attribute__((vector_size(4 * kLanes), aligned(4)));
using UnalignedHalves = uint16_t __attribute__((vector_size(2 * kLanes), aligned(2)));

LGN_INLINE void write(float* row, int64_t at, Floats x) { *reinterpret_cast<UnalignedFloats*>(row + at) = x; }

LGN_INLINE void write(BFloat16* row, int64_t at, Floats x) {
  *reinterpret_cast<UnalignedHalves*>(row + at) = __builtin_convertvector(round_to_bfloat16(x), Halves);
}

LGN_INLINE void store_vector(void* to, Floats x) { *static_cast<UnalignedFloats*>(to) = x; }

// Writes a whole cache line without fetching it first.
LGN_INLINE void stream(void* to, Floats x) {
#if defined(__AVX512F__)
  _mm512_stream_ps(static_cast<float*>(to), x);
#elif defined(__AVX2__)
  _mm256_stream_ps(static_cast<float*>(to), x);
#else
  store_vector(to, x);
#endif
}

// Moves the bytes down. What comes in at the top is unspecified.
LGN_INLINE Floats without_first(Floats x, uint32_t bytes) {
#if !defined(__clang__)
  if (bytes % 4 == 0) return __builtin_shuffle(x, kLaneNumbers + bytes / 4);
#endif
  const Floats twice[2] = {x, x};
  return load_bytes<Floats>(reinterpret_cast<const char*>(twice) + bytes);
}

// A vector's quads, `stride` floats apart. Moving them costs less than shuffling across them.
LGN_INLINE Floats load_quads(const float* from, [[maybe_unused]] int64_t stride) {
#if defined(__AVX512F__)
  const __m512 low = _mm512_insertf32x4(_mm512_castps128_ps512(_mm_loadu_ps(from)), _mm_loadu_ps(from + stride), 1);
  return _mm512_insertf32x4(_mm512_insertf32x4(low, _mm_loadu_ps(from + 2 * stride), 2),
                            _mm_loadu_ps(from + 3 * stride), 3);
#elif defined(__AVX2__)
  return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from)), _mm_loadu_ps(from + stride), 1);
#else
  return load_bytes<Floats>(from);
#endif
}

LGN_INLINE void store_quads(float* to, int64_t stride, Floats x) {
  LGN_UNROLL
  for (int q = 0; q < kLanes / 4; ++q) {
    const Quad quad = {x[4 * q], x[4 * q + 1], x[4 * q + 2], x[4 * q + 3]};
    memcpy(to + q * stride, &quad, sizeof quad);
  }
}

// Within each quad.
template <size_t Start, size_t... I>
LGN_INLINE Floats interleave(Floats a, Floats b, std::index_sequence<I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (I / 4 * 4 + Start + I % 4 / 2 + I % 2 * kLanes)...);
#else
  return __builtin_shuffle(a, b, Ints{int32_t(I / 4 * 4 + Start + I % 4 / 2 + I % 2 * kLanes)...});
#endif
}

LGN_INLINE Floats interleave_low(Floats a, Floats b) { return interleave<0>(a, b, std::make_index_sequence<kLanes>{}); }
LGN_INLINE Floats interleave_high(Floats a, Floats b) {
  return interleave<2>(a, b, std::make_index_sequence<kLanes>{});
}

// Transposes the quads at each place of four vectors.
LGN_INLINE void transpose_quads(const Floats* from, Floats* to) {
  const Floats low[2] = {interleave_low(from[0], from[2]), interleave_low(from[1], from[3])};
  const Floats high[2] = {interleave_high(from[0], from[2]), interleave_high(from[1], from[3])};
  to[0] = interleave_low(low[0], low[1]), to[1] = interleave_high(low[0], low[1]);
  to[2] = interleave_low(high[0], high[1]), to[3] = interleave_high(high[0], high[1]);
}

LGN_INLINE Floats fold_pair(Floats a, Floats b) { return interleave_low(a, b) + interleave_high(a, b); }

// sums[k] = the sum of the lanes of v[k]. Four vectors share each shuffle.
template <int Count>
LGN_INLINE void sum_lanes(const Floats* v, float* sums) {
  LGN_UNROLL
  for (int k = 0; k < Count; k += 4) {
    const auto at = [&](int i) { return v[k + i < Count ? k + i : k]; };
    const Floats folded = fold_pair(fold_pair(at(0), at(2)), fold_pair(at(1), at(3)));
    Quad quads[kLanes / 4], total;
    memcpy(quads, &folded, sizeof folded);
    total = quads[0];
    LGN_UNROLL
    for (int q = 1; q < kLanes / 4; ++q) total += quads[q];
    memcpy(sums + k, &total, sizeof(float) * (Count - k < 4 ? Count - k : 4));
  }
}

template <int Count>
LGN_INLINE void sum_lanes(const float* v, float* sums) {
  memcpy(sums, v, sizeof(float) * Count);
}

// Calls body(at, index, fresh) on vectors that cover a row of at least one vector. A ragged end is covered by a
// vector that overlaps the one before; `fresh` zeroes the lanes that were seen already.
template <class V, class Body>
LGN_INLINE void along_row(int64_t length, Body body) {
  constexpr int lanes = Lanes<V>::count;
  const int64_t whole = length / lanes;
  for (int64_t index = 0; index < whole; ++index) body(index * lanes, index, [](V x) { return x; });
  if constexpr (lanes > 1) {
    if (const uint32_t rest = length % lanes)
      body(length - lanes, whole, [&](V x) { return kLaneNumbers >= lanes - rest ? x : V{}; });
  }
}

// Like along_row, but body(at, count as a type, fresh) takes several vectors at a time, to keep them in registers.
template <class V, class Body>
LGN_INLINE void along_strips(int64_t length, Body body) {
  constexpr int lanes = Lanes<V>::count;
  const auto whole = [](V x) { return x; };
  int64_t index = 0;
  for (; (index + 8) * lanes <= length; index += 8) body(index * lanes, std::integral_constant<int, 8>{}, whole);
  for (; (index + 2) * lanes <= length; index += 2) body(index * lanes, std::integral_constant<int, 2>{}, whole);
  along_row<V>(length - index * lanes, [&](int64_t at, int64_t, auto fresh) {
    body(index * lanes + at, std::integral_constant<int, 1>{}, fresh);
  });
}

// Calls visit(V{}) with the widest lanes that a row of this length can fill.
template <class Visit>
void with_lanes(int64_t length, Visit visit) {
  length >= kLanes ? visit(Floats{}) : visit(float{});
}

}  // namespace lgn
