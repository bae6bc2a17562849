// The scores of all rows, and what each row would gain from a yes for each class.
//
// A gain is the target less the softmax. It is rounded to whole units at random, so all sums stay unbiased, and most
// rows of a good model drop out.
#pragma once

#include "job.h"

constexpr int kMostUnits = 15, kMostEntries = 1 << 15, kUnitBits = 5, kCellShift = 27;
constexpr uint32_t kRowMask = (1 << (kCellShift - kUnitBits)) - 1;

// A row that matters to a node: its cell, above its number, above its units plus 16.
struct Active {
  uint32_t packed;

  uint32_t cell() const { return packed >> kCellShift; }
  uint32_t row() const { return packed >> kUnitBits & kRowMask; }
  int units() const { return int(packed & 31) - 16; }
};

// From 16 to below 17.
LGN_INLINE Floats die_of(Words random) { return Floats(random >> 16 << 3 | (131u << 23)); }

// Scores are [blocks][32 bit positions][classes][16 words].
LGN_INLINE int32_t* scores_at(int32_t* scores, int64_t classes, int64_t block, int bit, int part) {
  return scores + (block * 32 + bit) * classes * 16 + part * kLanes;
}

inline void score_block(const Bits& bits, const Nodes& nodes, int64_t block, int32_t* scores) {
  for (int part = 0; part < kParts; ++part) {
    for (int64_t own = 0; own < nodes.classes; ++own) {
      Words counts[32] = {};
      for (int64_t first = 0; first < nodes.rounds; first += 255) {
        Words octets[8] = {};
        for (int64_t round = first; round < std::min(first + 255, nodes.rounds); ++round) {
          const Words outputs = nodes.outputs(bits, round * nodes.classes + own, block * kParts + part);
          for (int bit = 0; bit < 8; ++bit) octets[bit] += outputs >> bit & 0x01010101u;
        }
        for (int bit = 0; bit < 32; ++bit) counts[bit] += octets[bit % 8] >> bit / 8 * 8 & 0xffu;
      }
      for (int bit = 0; bit < 32; ++bit)
        store(scores_at(scores, nodes.classes, block, bit, part) + 16 * own, 2 * counts[bit] - uint32_t(nodes.rounds));
    }
  }
}

// One round's pass over the rows.
struct Turn {
  int64_t added, removed;  // the rounds whose votes come in and go out, or -1
  uint32_t seed;
};

// `ends` holds where each class's next active row goes. `scratch` has room for three vectors a class.
inline void gains_of_block(const Bits& bits, const Nodes& nodes, const Sweep& sweep, const Turn& turn, int64_t block,
                           int32_t* all_scores, Words* scratch, uint32_t** ends) {
  const int64_t classes = nodes.classes;
  Words *const added = scratch, *const removed = scratch + classes, *const powers = scratch + 2 * classes;
  const int32_t slope = sweep.slope, lowest = -(60 << 23) / slope;
  for (int part = 0; part < kParts; ++part) {
    for (int64_t own = 0; own < classes; ++own) {
      const int64_t vector = block * kParts + part;
      added[own] = turn.added < 0 ? Words{} : nodes.outputs(bits, turn.added * classes + own, vector);
      removed[own] = turn.removed < 0 ? Words{} : nodes.outputs(bits, turn.removed * classes + own, vector);
    }
    for (int bit = 0; bit < 32; ++bit) {
      int32_t* const scores = scores_at(all_scores, classes, block, bit, part);
      Ints top = Ints{} + INT32_MIN;
      for (int64_t own = 0; own < classes; ++own) {
        // Only differences between the classes matter, so a no takes nothing away.
        Ints score = load<Ints>(scores + 16 * own);
        score = (added[own] & 1u << bit) != 0 ? score + 2 : score;
        score = (removed[own] & 1u << bit) != 0 ? score - 2 : score;
        store(scores + 16 * own, score);
        top = larger(top, score);
      }
      // A float's bits rise with its logarithm, which is an exponential to within 6%, and the same on every machine.
      Floats total = {};
      for (int64_t own = 0; own < classes; ++own) {
        powers[own] = Words(larger(load<Ints>(scores + 16 * own) - top, Ints{} + lowest) * slope + (127 << 23));
        total += Floats(powers[own]);
      }
      const int64_t place = block * kLineBits + bit * 16 + part * kLanes;
      const Words rows = (lane_numbers() + uint32_t(block * 16 + part * kLanes)) * 32 + bit;
      const Floats whole = load<Floats>(sweep.units + place), share = whole / total;
      const Ints labels = sweep.labels ? load<Ints>(sweep.labels + place) : Ints{};
      const Words tags = rows << kUnitBits, stride = scramble(rows + uint32_t(sweep.first_row) + turn.seed);
      Words dice = scramble(stride);
      for (int64_t own = 0; own < classes; ++own, dice += stride) {
        Floats target = labels == int32_t(own) ? whole : Floats{};
        if (sweep.targets) target = whole * load<Floats>(sweep.targets + (scores - all_scores) + 16 * own);
        const Floats gain = target - Floats(powers[own]) * share;
        const Ints raised = __builtin_convertvector(gain + die_of(dice), Ints);
        ends[own] = append_where(ends[own], tags | Words(raised), raised - 16);
      }
    }
  }
}
