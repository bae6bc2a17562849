// Boosting for numbers and labels. A term's wires are searched as a table's are, but each of its cells gets a whole
// number: Newton's step for the rows in it.
#pragma once

#include <cmath>

#include "wires.h"

// Round r holds one term for each output.
struct Terms {
  int32_t* wires;   // [rounds][outputs][inputs]
  int32_t* values;  // [rounds][outputs][cells]
  int64_t outputs, inputs, rounds;
};

// The arrays are in the order of the rows, and padded as the bits are.
struct Boost {
  int32_t* scores;         // [outputs][rows], in votes
  const int32_t* targets;  // likewise
  const int32_t* weights;  // [rows]
  const int32_t* curve;    // for labels: the mean and its slope, at each score from -reach to reach
  int64_t reach, searches, entries, rate, ridge, most_value;
};

inline void find_cells(const Bits& bits, const int32_t* wires, int inputs, int64_t first, int64_t end, uint8_t* cells) {
  memset(cells + first, 0, end - first);
  for (int i = 0; i < inputs; ++i) {
    const uint8_t* const column = bits.feature(wires[i]);
    for (int64_t row = first; row < end; row += 8) {
      const uint64_t apart = column[row / 8] * 0x0101010101010101u & 0x8040201008040201u;
      store(cells + row, load<uint64_t>(cells + row) | ((apart + 0x7f7f7f7f7f7f7f7fu) >> 7 & 0x0101010101010101u) << i);
    }
  }
}

inline void add_values(const int32_t* __restrict values, const uint8_t* __restrict cells, int64_t count,
                       int32_t* __restrict scores) {
  for (int64_t row = 0; row < count; ++row) scores[row] += values[cells[row]];
}

// Some rows of one output.
class alignas(64) TermRows {
 public:
  struct Sums {
    int64_t cells[kMostCells][2], size;  // the gain and the curvature of each cell, and the sum of all |gains|
  } sums;
  std::vector<uint32_t> active;
  size_t active_count = 0;

  TermRows(const Bits& bits, const Boost& boost, int64_t output, int64_t first, int64_t end, uint8_t* cells)
      : active(end - first + kLanes),
        boost_(boost),
        first_(first),
        count_(end - first),
        scores_(boost.scores + output * bits.rows() + first),
        targets_(boost.targets + output * bits.rows() + first),
        weights_(boost.weights + first),
        cells_(cells),
        errors_(count_),
        slopes_(count_, 1) {
    find_errors();
  }

  void add_up_cells(const Bits& bits, const int32_t* wires, int inputs) {
    find_cells(bits, wires, inputs, first_, first_ + count_, cells_);
    // Neighbours often share a cell, so they take turns with two sets of sums.
    int64_t both[2][kMostCells][2] = {}, size = 0;
    const uint8_t* const cells = cells_ + first_;
    for (int64_t row = 0; row < count_; ++row) {
      const int64_t weight = weights_[row], gain = weight * errors_[row];
      int64_t* const own = both[row & 1][cells[row]];
      own[0] += gain, own[1] += weight * slopes_[row], size += std::abs(gain);
    }
    for (int cell = 0; cell < kMostCells; ++cell)
      for (int part = 0; part < 2; ++part) sums.cells[cell][part] = both[0][cell][part] + both[1][cell][part];
    sums.size = size;
  }

  void add(const int32_t* values) { add_values(values, cells_ + first_, count_, scores_), find_errors(); }

  // Rounds the gains to units at random, as for classes.
  void draw(float scale, uint32_t seed) {
    uint32_t* end = active.data();
    for (int64_t row = 0; row < count_; row += kLanes) {
      const Floats gain = __builtin_convertvector(load<Ints>(&errors_[row]), Floats) *
                          __builtin_convertvector(load<Ints>(weights_ + row), Floats) * scale;
      const Floats most = Floats{} + float(kMostUnits), units = -larger(-larger(gain, -most), -most);
      const Words rows = lane_numbers() + uint32_t(first_ + row);
      const Ints raised = __builtin_convertvector(units + die_of(scramble(rows + seed)), Ints);
      end = append_where(end, rows << kUnitBits | Words(raised), raised - 16);
    }
    active_count = end - active.data();
  }

 private:
  void find_errors() {
    const int32_t reach = boost_.reach, *__restrict scores = scores_, *__restrict targets = targets_;
    int32_t* __restrict errors = errors_.data();
    if (!boost_.curve) {
      for (int64_t row = 0; row < count_; ++row) errors[row] = targets[row] - scores[row];
      return;
    }
    for (int64_t row = 0; row < count_; ++row) {
      const int32_t* const point = boost_.curve + 2 * (std::clamp(scores[row], -reach, reach) + reach);
      errors[row] = targets[row] - point[0], slopes_[row] = point[1];
    }
  }

  const Boost& boost_;
  int64_t first_, count_;
  int32_t* scores_;
  const int32_t *targets_, *weights_;
  uint8_t* cells_;
  std::vector<int32_t> errors_, slopes_;
};

inline int32_t newton_step(const int64_t* cell, const Boost& boost) {
  const double step = double(cell[0]) * double(boost.rate) / 256 / double(cell[1] + boost.ridge);
  return std::nearbyint(std::clamp<double>(step, -boost.most_value, boost.most_value));
}
