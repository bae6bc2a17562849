// The widest vectors of the build's target, and a table's outputs for one vector of rows.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__AVX512BW__)
#include <immintrin.h>
#endif

#include "../scramble.h"

using lgn::scramble;

#if defined(__AVX512BW__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class T>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kVectorBytes)));
};
using Bytes = VectorOf<uint8_t>::Type;
using Shorts = VectorOf<int16_t>::Type;
using Halves = VectorOf<uint16_t>::Type;
using Ints = VectorOf<int32_t>::Type;
using Words = VectorOf<uint32_t>::Type;
using Floats = VectorOf<float>::Type;

// A line is 512 bits: those of one row in a tile of features, or those of one feature in a block of rows.
constexpr int kLineBits = 512, kLineBytes = 64, kParts = kLineBytes / kVectorBytes, kLanes = kVectorBytes / 4;
constexpr int kMostInputs = 6, kMostCells = 64, kMostHalves = 32;

template <class V>
LGN_INLINE V load(const void* from) {
  V v;
  memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
LGN_INLINE void store(void* to, V v) {
  memcpy(to, &v, sizeof v);
}

template <class V>
LGN_INLINE V larger(V a, V b) {
  return a > b ? a : b;
}

LGN_INLINE Words lane_numbers() {
  Words numbers;
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

LGN_INLINE uint32_t sum_of(Words words) {
  uint32_t sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += words[lane];
  return sum;
}

// A column's bits in these rows, whose blocks rise from that of `first` to that of `last`.
LGN_INLINE Words bits_at(const uint8_t* column, Words rows, uint32_t first, uint32_t last) {
  Words words;
#if defined(__AVX512BW__)
  if (first /= kLineBits, last /= kLineBits; last - first < 2) {
    const __m512i low = load<__m512i>(column + first * kLineBytes), high = load<__m512i>(column + last * kLineBytes);
    words = Words(_mm512_permutex2var_epi32(low, __m512i((rows >> 5) - 16 * first), high));
  } else {
    words = Words(_mm512_i32gather_epi32(__m512i(rows >> 5), column, 4));
  }
#else
  for (int lane = 0; lane < kLanes; ++lane) words[lane] = load<uint32_t>(column + rows[lane] / 32 * 4);
#endif
  return words >> (rows & 31) & 1;
}

// The entries from `first` on that the inputs below Inputs choose among. `of_two` holds the 16 functions of the first
// two.
template <int Inputs>
LGN_INLINE Words choose(const Words* inputs, const Words* of_two, uint64_t table, int first = 0) {
  if constexpr (Inputs == 2) {
    return of_two[table >> first & 15];
  } else {
    const Words low = choose<Inputs - 1>(inputs, of_two, table, first);
    const Words high = choose<Inputs - 1>(inputs, of_two, table, first + (1 << (Inputs - 1)));
    return low ^ ((low ^ high) & inputs[Inputs - 1]);
  }
}

// Bit c of `table` is the output where input i carries bit i of c.
LGN_INLINE Words look_up(const Words* inputs, int count, uint64_t table) {
  const Words a = inputs[0], b = inputs[1], none = {};
  const Words of_two[16] = {none,  ~(a | b), a & ~b, ~b,     b & ~a, ~a,     a ^ b, ~(a & b),
                            a & b, ~(a ^ b), a,      a | ~b, b,      b | ~a, a | b, ~none};
  switch (count) {
    case 2:
      return choose<2>(inputs, of_two, table);
    case 3:
      return choose<3>(inputs, of_two, table);
    case 4:
      return choose<4>(inputs, of_two, table);
    case 5:
      return choose<5>(inputs, of_two, table);
    default:
      return choose<6>(inputs, of_two, table);
  }
}

// Appends the lanes of `values` whose `test` is not 0. It may write a whole vector.
LGN_INLINE uint32_t* append_where(uint32_t* to, Words values, Ints test) {
#if defined(__AVX512BW__)
  const __mmask16 mask = _mm512_test_epi32_mask((__m512i)test, (__m512i)test);
  _mm512_storeu_si512(to, _mm512_maskz_compress_epi32(mask, (__m512i)values));
  return to + __builtin_popcount(mask);
#else
  for (int lane = 0; lane < kLanes; ++lane) *to = values[lane], to += test[lane] != 0;
  return to;
#endif
}
