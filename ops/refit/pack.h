// Rows of bytes into bits.
#pragma once

#include <vector>

#include "job.h"

// A bit that is 1 where a column's byte lies from `low` to `high`.
struct Test {
  int32_t column, low, high, mask;
};

// Eight 64 × 64 matrices of bits, one in each 64-bit lane of the lines.
inline void transpose(uint64_t (*lines)[8]) {
  uint64_t mask = 0x00000000ffffffff;
  for (int span = 32; span; span /= 2, mask ^= mask << span) {
    for (int i = 0; i < 64; i = (i + span + 1) & ~span) {
      for (int lane = 0; lane < 8; ++lane) {
        const uint64_t swapped = (lines[i][lane] >> span ^ lines[i + span][lane]) & mask;
        lines[i][lane] ^= swapped << span, lines[i + span][lane] ^= swapped;
      }
    }
  }
}

// Transposes 8 × 8 bytes.
LGN_INLINE void transpose(uint64_t* words) {
  uint64_t mask = 0x00000000ffffffff;
#pragma GCC unroll 3
  for (int span = 4; span; span /= 2, mask ^= mask << 8 * span) {
#pragma GCC unroll 4
    for (int i = 0; i < 8; i = (i + span + 1) & ~span) {
      const uint64_t swapped = (words[i] >> 8 * span ^ words[i + span]) & mask;
      words[i] ^= swapped << 8 * span, words[i + span] ^= swapped;
    }
  }
}

// Each column's bytes, with row r at [r % 8][r / 8]. A test is then eight comparisons.
inline void gather_columns(const uint8_t* rows, int64_t count, int64_t columns, uint8_t* octets) {
  const int64_t whole = count == kLineBits ? columns / 8 * 8 : 0;
  for (int64_t column = 0; column < whole; column += 8) {
    for (int64_t place = 0; place < kLineBits; place += 8) {
      uint64_t words[8];
      for (int i = 0; i < 8; ++i)
        words[i] = load<uint64_t>(rows + (8 * (place % 64 + i) + place / 64) * columns + column);
      transpose(words);
      for (int i = 0; i < 8; ++i) store(octets + (column + i) * kLineBits + place, words[i]);
    }
  }
  for (int64_t column = whole; column < columns; ++column) {
    for (int64_t row = 0; row < kLineBits; ++row)
      octets[column * kLineBits + row % 8 * 64 + row / 8] = row < count ? rows[row * columns + column] : 0;
  }
}

inline void pack(const Bits& bits, const uint8_t* rows, int64_t count, int64_t columns, const Test* tests,
                 int64_t features, int64_t threads) {
  std::vector<std::vector<uint8_t>> scratch(threads);
  for_each(bits.blocks, threads, [&](int64_t block, int64_t worker) {
    scratch[worker].resize(columns * kLineBits);
    const int64_t first = block * kLineBits;
    gather_columns(rows + first * columns, std::min<int64_t>(count - first, kLineBits), columns,
                   scratch[worker].data());
    for (int64_t group = 0; group < bits.tiles * 8; ++group) {
      alignas(64) uint64_t lines[64][8] = {};
      for (int64_t feature = 64 * group; feature < std::min(64 * group + 64, features); ++feature) {
        const Test test = tests[feature];
        for (int part = 0; part < kParts; ++part) {
          Bytes word = {};
          for (int bit = 0; bit < 8; ++bit) {
            const Bytes values =
                load<Bytes>(&scratch[worker][test.column * kLineBits + bit * 64 + part * kVectorBytes]) &
                uint8_t(test.mask);
            word |= Bytes(values - uint8_t(test.low) <= uint8_t(test.high - test.low)) & uint8_t(1 << bit);
          }
          store(lines[feature % 64] + part * kVectorBytes / 8, word);
        }
        memcpy(bits.feature(feature) + block * kLineBytes, lines[feature % 64], kLineBytes);
      }
      if (!bits.by_row) continue;
      transpose(lines);
      uint8_t* const to = bits.tile(group / 8) + first * kLineBytes + group % 8 * 8;
      for (int row = 0; row < kLineBits; ++row) store(to + row * kLineBytes, lines[row % 64][row / 64]);
    }
  });
  for (int64_t tile = 0; bits.by_row && tile < bits.tiles; ++tile)
    memset(bits.tile(tile) + bits.rows() * kLineBytes, 0, kLineBytes);
}
