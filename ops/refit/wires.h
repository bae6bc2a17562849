// Fits one node to its active rows.
//
// To choose a wire, the rows are grouped by the cell that the other wires select, each repeated once per unit. Within a
// cell, carry-save adders count every feature of a tile at once. A feature is worth the sum, over the two halves of
// every cell, of how far the gain lies beyond ±shrink.
#pragma once

#include <cstdlib>
#include <vector>

#include "gains.h"

class NodeFitter {
 public:
  std::vector<Active> active;

  // `prices` is [tiles][16 bit positions][32 lanes]: what using each feature costs, or 0xffff where there is none.
  void fit(const Bits& bits, const Sweep& sweep, const uint16_t* prices, uint32_t seed, bool is_new, int inputs,
           int32_t* wires, uint64_t* table) {
    thin(sweep, seed);
    cells_.assign(active.size(), 0);
    for (int slot = 0; slot < inputs && !is_new; ++slot) read_wire(bits, slot, wires[slot]);
    for (int search = 0; search < (is_new ? inputs : sweep.searches); ++search) {
      const int slot = is_new ? search : (seed % 720 + search) % inputs, cells = is_new ? 2 << slot : 1 << inputs;
      const uint32_t own_seed = scramble(seed + search + 1);
      sum_cells(sweep, cells);
      group(bits, cells, slot);
      int best = is_new ? -kNoFeature : 0, wire = is_new ? 0 : wires[slot];
      for (int cell = 0; cell < cells && !is_new; ++cell) best += std::max(abs(totals_[cell]) - int(sweep.shrink), 0);
      for (int64_t turn = 0; turn < std::min(sweep.tiles_searched, bits.tiles); ++turn) {
        const int64_t tile = (own_seed + turn) % bits.tiles;
        count_tile(bits.tile(tile), cells / 2, slot);
        if (sweep.add_up) sweep.add_up(&sums_[0][0], cells / 2 * kLineBits);
        const int32_t key = best_in_tile(sweep, prices + tile * kLineBits, cells / 2, slot, own_seed + tile);
        if (key >> 9 > best) best = key >> 9, wire = tile * kLineBits + ((key ^ (own_seed + tile)) & 511);
      }
      if (is_new || wire != wires[slot]) read_wire(bits, slot, wires[slot] = wire);
    }
    sum_cells(sweep, 1 << inputs);
    *table = 0;
    for (int cell = 0; cell < 1 << inputs; ++cell) {
      int sum = totals_[cell] * inputs;
      // With little evidence, a cell follows its neighbours.
      for (int i = 0; i < inputs && abs(totals_[cell]) <= sweep.shrink; ++i) sum += totals_[cell ^ 1 << i];
      *table |= uint64_t(sum > 0) << cell;
    }
  }

 private:
  static constexpr int kNoFeature = 1 << 17, kGroup = 8;
  static constexpr uint32_t kNegative = 1u << 31;

  // The cell whose other bits are those of `half`.
  static int with_bit(int half, int slot, int bit) {
    return half >> slot << (slot + 1) | bit << slot | (half & ((1 << slot) - 1));
  }

  // Keeps a random part of the rows, if they have more units than 16-bit sums hold.
  void thin(const Sweep& sweep, uint32_t seed) {
    for (;; seed = scramble(seed + 1)) {
      int64_t units = 0;
      for (const Active one : active) units += abs(one.units());
      if (sweep.add_up) {
        int16_t digits[4];  // in base 128, so that many processes can add theirs
        for (int i = 0; i < 4; ++i) digits[i] = units >> 7 * i & 127;
        sweep.add_up(digits, 4);
        units = digits[0] + (digits[1] << 7) + (digits[2] << 14) + (int64_t(digits[3]) << 21);
      }
      if (units <= sweep.most_entries) return;
      const uint32_t bar = (sweep.most_entries * 15 / 16 << 32) / units;
      size_t kept = 0;
      for (const Active one : active)
        active[kept] = one, kept += scramble(one.row() + uint32_t(sweep.first_row) + seed) < bar;
      active.resize(kept);
    }
  }

  void read_wire(const Bits& bits, int slot, int32_t wire) {
    const uint8_t* const column = bits.feature(wire);
    const Active* const rows = active.data();
    uint8_t* const cells = cells_.data();
    for (size_t i = 0, count = active.size(); i < count; ++i) {
      const uint32_t row = rows[i].row();
      cells[i] = (cells[i] & ~(1 << slot)) | (column[row / 8] >> row % 8 & 1) << slot;
    }
  }

  void sum_cells(const Sweep& sweep, int cells) {
    // Both counts in one word, and four copies, since neighbouring rows often share a cell.
    uint32_t sums[4][kMostCells] = {};
    for (size_t i = 0; i < active.size(); ++i) {
      const int units = active[i].units();
      sums[i % 4][cells_[i]] += uint32_t(std::max(units, 0)) | uint32_t(std::max(-units, 0)) << 16;
    }
    for (int cell = 0; cell < cells; ++cell) {
      const uint32_t both = sums[0][cell] + sums[1][cell] + sums[2][cell] + sums[3][cell];
      positive_[cell] = both & 0xffff, negative_[cell] = both >> 16, totals_[cell] = positive_[cell] - negative_[cell];
    }
    if (sweep.add_up) sweep.add_up(totals_, cells);
  }

  // Lists each half-cell's rows as byte offsets into a tile, once per unit, and padded with the row of zeros.
  void group(const Bits& bits, int cells, int slot) {
    uint32_t* ends[kMostCells];
    uint8_t half_of[kMostCells];
    size_t size = 0;
    for (int half = 0; half < cells / 2; ++half) {
      const int off = with_bit(half, slot, 0), on = with_bit(half, slot, 1);
      half_of[off] = half_of[on] = half, starts_[half] = size;
      sizes_[half] = positive_[off] + positive_[on] + negative_[off] + negative_[on];
      size += sizes_[half] + 16;
    }
    if (entries_.size() < size) entries_.resize(size);
    for (int half = 0; half < cells / 2; ++half) ends[half] = entries_.data() + starts_[half];
    const auto repeat = [](uint32_t* to, uint32_t entry) {
      for (int part = 0; part < kParts; ++part) store(to + part * kLanes, Words{} + entry);
    };
    const Active* const rows = active.data();
    const uint8_t* const own_cells = cells_.data();
    for (size_t i = 0, count = active.size(); i < count; ++i) {
      const int units = rows[i].units();
      uint32_t*& end = ends[half_of[own_cells[i]]];
      uint32_t* const to = end;
      end = to + abs(units);
      repeat(to, rows[i].row() * kLineBytes | (uint32_t(units) & kNegative));
    }
    for (int half = 0; half < cells / 2; ++half) repeat(ends[half], bits.rows() * kLineBytes);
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

  // The gain of each feature's ones in each half-cell. A negative row counts its zeros, which is that less a constant.
  void count_tile(const uint8_t* tile, int halves, int slot) {
    for (int half = 0; half < halves; ++half) {
      const int size = sizes_[half], depth = 32 - __builtin_clz(size | 1);
      const uint16_t negative = negative_[with_bit(half, slot, 0)] + negative_[with_bit(half, slot, 1)];
      for (int part = 0; part < kParts; ++part) {
        const uint32_t* entry = entries_.data() + starts_[half];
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
          int16_t* const to = &sums_[half][32 * bit + part * 2 * kLanes];
          store(to, Halves((low_bytes & 0xff) | high_bytes << 8) - negative);
          store(to + 8 * 32, Halves(low_bytes >> 8 | (high_bytes & 0xff00)) - negative);
        }
      }
    }
  }

  // The largest of: worth less price, above 9 bits that are the feature's number xor the seed, which breaks ties.
  int32_t best_in_tile(const Sweep& sweep, const uint16_t* prices, int halves, int slot, uint32_t seed) const {
    const Shorts shrink = Shorts{} + int16_t(sweep.shrink);
    int16_t totals[kMostCells / 2];
    for (int half = 0; half < halves; ++half)
      totals[half] = totals_[with_bit(half, slot, 0)] + totals_[with_bit(half, slot, 1)];
    Ints best = Ints{} - (kNoFeature << 9);
    for (int at = 0; at < kLineBits; at += 2 * kLanes) {
      Halves worth = Halves{} - uint16_t(2 * halves * sweep.shrink);
      for (int half = 0; half < halves; ++half) {
        const Shorts on = load<Shorts>(&sums_[half][at]), off = totals[half] - on;
        worth += Halves(larger(on < 0 ? -on : on, shrink)) + Halves(larger(off < 0 ? -off : off, shrink));
      }
      const Words pairs = Words(worth), price_pairs = load<Words>(prices + at);
      for (int odd = 0; odd < 2; ++odd) {
        const Words features = (2 * lane_numbers() + uint32_t(at % 32 + odd)) * 16 + at / 32;
        const Ints net = Ints(pairs >> 16 * odd & 0xffff) - Ints(price_pairs >> 16 * odd & 0xffff);
        // A feature that was not drawn comes after all that were, but before the padding.
        const Ints drawn = Ints(scramble(features + (seed << 9)) >> 24) < int32_t(sweep.share);
        best = larger(best, Ints(Words(drawn ? net : net - 0x7fff) << 9 | ((features ^ seed) & 511)));
      }
    }
    int32_t key = best[0];
    for (int lane = 1; lane < kLanes; ++lane) key = std::max(key, best[lane]);
    return key;
  }

  alignas(64) int16_t sums_[kMostCells / 2][kLineBits];  // [16 bit positions][32 lanes] each
  std::vector<uint8_t> cells_;
  std::vector<uint32_t> entries_;
  int16_t totals_[kMostCells];
  int positive_[kMostCells], negative_[kMostCells], starts_[kMostCells / 2], sizes_[kMostCells / 2];
};
