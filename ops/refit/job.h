// What Python hands over. lgn_lightning/refit/native.py has the same fields, and refit/twin.py defines the results.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "../pool.h"
#include "vectors.h"

// The same bits twice. Rows are padded to whole blocks, and features to whole tiles.
struct Bits {
  uint8_t* by_row;      // [tiles][rows + 1][line]; the last row is zeros
  uint8_t* by_feature;  // [features][blocks][line]
  int64_t blocks, tiles;

  int64_t rows() const { return blocks * kLineBits; }
  uint8_t* tile(int64_t number) const { return by_row + number * (rows() + 1) * kLineBytes; }
  uint8_t* feature(int64_t number) const { return by_feature + number * blocks * kLineBytes; }
};

// Round r holds one node for each class. A node adds 1 to its class's score where it is 1, and else takes 1 away.
struct Nodes {
  int32_t* wires;    // [rounds][classes][inputs]
  uint64_t* tables;  // [rounds][classes]
  int64_t classes, inputs, rounds;

  LGN_INLINE Words outputs(const Bits& bits, int64_t node, int64_t vector) const {
    Words read[kMostInputs];
    for (int i = 0; i < inputs; ++i)
      read[i] = load<Words>(bits.feature(wires[node * inputs + i]) + vector * kVectorBytes);
    return look_up(read, inputs, tables[node]);
  }
};

struct Sweep {
  const int32_t* labels;  // per row, in the order of `place_of_row`
  const float* targets;   // or in their place, a teacher's probabilities, laid out like the scores
  const float* units;     // like the labels: the units that a gain of 1 is worth, at most kMostUnits; 0 for padding
  const int32_t* order;   // the rounds to fit. One that is new must be the next after the last
  void (*add_up)(int16_t* sums, int64_t count);  // across processes, or null
  int64_t count, features, seed, searches, tiles_searched, shrink, opening, share, slope, most_entries, first_row;

  // As digits in base 128, so that many processes can add theirs.
  void add_up_wide(int64_t* numbers, int64_t size) const {
    if (!add_up) return;
    std::vector<int16_t> digits(10 * size);
    for (int64_t at = 0; at < 10 * size; ++at) digits[at] = uint64_t(numbers[at / 10]) >> at % 10 * 7 & 127;
    add_up(digits.data(), digits.size());
    std::fill_n(numbers, size, 0);
    for (int64_t at = 0; at < 10 * size; ++at) numbers[at / 10] += uint64_t(digits[at]) << at % 10 * 7;
  }
};

// Within a block, the rows that share a bit position of its 32-bit words lie together, so that a shift selects them.
constexpr int64_t place_of_row(int64_t row) { return row / 512 * 512 + row % 32 * 16 + row % 512 / 32; }

// Calls task(index, worker) for each index. A worker starts with its own, which are still in its cache from last time.
template <class Task>
void for_each(int64_t count, int64_t threads, Task task) {
  struct alignas(64) Queue {
    std::atomic<int64_t> next{0};
  };
  constexpr int64_t kMostWorkers = 256;
  const int64_t workers = std::clamp<int64_t>(std::min(count, threads), 1, kMostWorkers);
  const std::unique_ptr<Queue[]> queues(new Queue[workers]);
  Pool::share(workers, [&](int64_t worker) {
    for (int64_t turn = 0; turn < workers; ++turn) {
      const int64_t owner = (worker + turn) % workers, first = count * owner / workers;
      const int64_t size = count * (owner + 1) / workers - first;
      for (int64_t taken; (taken = queues[owner].next++) < size;) task(first + taken, worker);
    }
  });
}
