// Sums the gains of some rows, for each cell and each feature of a tile.
//
// The rows are listed by cell, each repeated once per unit. Within a list, carry-save adders count 512 features at
// once.
#pragma once

#include <cstdlib>

#include "gains.h"

// The gain of each feature's ones, as [16 bit positions][32 lanes].
struct alignas(kLineBytes) Line {
  int16_t sums[kLineBits];

  static int place_of(int64_t feature) { return feature % 16 * 32 + feature % kLineBits / 16; }
};

class CellLists {
 public:
  // Only the bits of a row's cell that lie below `cells`, a power of two, count.
  void fill(const Bits& bits, const Active* rows, size_t count, int cells) {
    uint32_t* ends[kMostHalves];
    for (int cell = 0; cell < cells; ++cell) ends[cell] = list(cell);
    if (cells == 1) {
      uint32_t* end = ends[0];
      for (size_t i = 0; i < count; ++i) append(end, rows[i]);
      ends[0] = end;
    } else {
      for (size_t i = 0; i < count; ++i) append(ends[rows[i].cell() & (cells - 1)], rows[i]);
    }
    for (int cell = 0; cell < cells; ++cell) {
      sizes_[cell] = ends[cell] - list(cell);
      std::fill_n(ends[cell], 16, uint32_t(bits.rows() * kLineBytes));  // the row of zeros
      Words negatives = {};
      for (int at = 0; at < sizes_[cell]; at += kLanes) negatives += load<Words>(list(cell) + at) >> 31;
      negatives_[cell] = sum_of(negatives);
    }
  }

  int16_t total(int cell) const { return sizes_[cell] - 2 * negatives_[cell]; }

  // A negative row counts its zeros, which is its gain plus a constant.
  void count(const uint8_t* tile, int cell, Line& counted) const {
    const int size = sizes_[cell], depth = 32 - __builtin_clz(size | 1);
    const uint16_t negative = negatives_[cell];
    int16_t* const sums = counted.sums;
    if (!size) return void(counted = {});
    for (int part = 0; part < kParts; ++part) {
      const uint32_t* entry = list(cell);
      const auto line = [&](int i) {
        return load<Words>(tile + (entry[i] & ~kNegative) + part * kVectorBytes) ^
               Words((Ints{} + int32_t(entry[i])) >> 31);
      };
      Words planes[16] = {}, ones = {}, twos = {}, fours = {}, low[5] = {};
      for (int done = 0; done < size;) {
        // Five more planes stay in registers, and hold 31 groups.
        for (const int end = std::min(size, done + 31 * kGroup); done < end; done += kGroup, entry += kGroup) {
          const Words first = add(ones, line(0), line(1)), second = add(ones, line(2), line(3));
          const Words third = add(ones, line(4), line(5)), fourth = add(ones, line(6), line(7));
          const Words early = add(twos, first, second), late = add(twos, third, fourth);
          Words carry = add(fours, early, late);
#pragma GCC unroll 5
          for (Words& plane : low) {
            const Words next = plane & carry;
            plane ^= carry, carry = next;
          }
        }
        Words carry = {};
#pragma GCC unroll 5
        for (int i = 0; i < 5; ++i) carry = add(planes[3 + i], low[i], carry), low[i] = Words{};
        for (int i = 8; i < depth; ++i) carry = add(planes[i], carry, Words{});
      }
      planes[0] = ones, planes[1] = twos, planes[2] = fours;
      planes_to_bytes(planes);
      if (depth > 8) planes_to_bytes(planes + 8);
#pragma GCC unroll 8
      for (int bit = 0; bit < 8; ++bit) {
        const Halves low_bytes = Halves(planes[bit]), high_bytes = Halves(planes[8 + bit]);
        int16_t* const to = sums + 32 * bit + part * 2 * kLanes;
        store(to, Halves((low_bytes & 0xff) | high_bytes << 8) - negative);
        store(to + 8 * 32, Halves(low_bytes >> 8 | (high_bytes & 0xff00)) - negative);
      }
    }
  }

 private:
  static constexpr int kGroup = 8, kRoom = kMostEntries + 80;  // not a power of two, which would share cache sets
  static constexpr uint32_t kNegative = 1u << 31;

  uint32_t* list(int cell) const { return entries_.get() + cell * kRoom; }

  // An entry is a byte offset into a tile, and a sign.
  static LGN_INLINE void append(uint32_t*& end, Active row) {
    typedef uint32_t Eight __attribute__((vector_size(32)));
    const int units = abs(row.units());
    const Eight entries = Eight{} + (row.row() * kLineBytes | (uint32_t(row.units()) & kNegative));
    uint32_t* const to = end;
    end = to + units;
    memcpy(to, &entries, sizeof entries);
    if (__builtin_expect(units > 8, 0)) memcpy(to + 8, &entries, sizeof entries);
  }

  static LGN_INLINE Words add(Words& sum, Words x, Words y) {
    const Words before = sum;
#if defined(__AVX512BW__)
    sum = Words(_mm512_ternarylogic_epi32(__m512i(before), __m512i(x), __m512i(y), 0x96));
    return Words(_mm512_ternarylogic_epi32(__m512i(before), __m512i(x), __m512i(y), 0xe8));
#else
    sum = before ^ x ^ y;
    return (before & x) | ((before ^ x) & y);
#endif
  }

  // Eight planes become eight vectors of bytes: vector b holds the counts of the features at bit b of each byte.
  static LGN_INLINE void planes_to_bytes(Words* planes) {
    uint32_t mask = 0x0f0f0f0f;
#pragma GCC unroll 3
    for (int span = 4; span; span /= 2, mask ^= mask << span) {
#pragma GCC unroll 4
      for (int i = 0; i < 8; i = (i + span + 1) & ~span) {
        const Words swapped = (planes[i] >> span ^ planes[i + span]) & mask;
        planes[i] ^= swapped << span, planes[i + span] ^= swapped;
      }
    }
  }

  std::unique_ptr<uint32_t[]> entries_{new uint32_t[kMostHalves * kRoom]};
  int sizes_[kMostHalves], negatives_[kMostHalves];
};
