// Fits one node to its active rows.
//
// To choose a wire, the other wires divide the rows into cells. A feature is worth the sum, over the two halves that it
// makes of every cell, of how far the gain lies beyond ±shrink.
#pragma once

#include <vector>

#include "cells.h"

class NodeFitter {
 public:
  std::vector<Active> active;

  // `prices` is laid out like a `Line` for each tile: what using a feature costs, or 0xffff where there is none.
  void fit(const Bits& bits, const Sweep& sweep, const uint16_t* prices, uint32_t seed, bool is_new, int inputs,
           int32_t* wires, uint64_t* table) {
    shrink_ = sweep.shrink + thin(sweep, seed) / kUnitsPerShrink;
    tiles_.resize(std::min(sweep.tiles_searched, bits.tiles));
    lines_.resize(kMostHalves * tiles_.size() + 1);
    int slot = 0;
    for (int search = 0; search < (is_new ? inputs : sweep.searches); ++search) {
      const uint32_t own_seed = scramble(seed + search + 1);
      slot = is_new ? search : (seed % 720 + search) % inputs;
      const int cells = 1 << (is_new ? slot : inputs - 1);
      if (is_new && slot) {
        divide_cells(bits, wires[slot - 1], slot - 1);
      } else {
        draw_tiles(bits.tiles, is_new ? seed % bits.tiles : wires[slot] / kLineBits, own_seed);
        for (int other = 0; !is_new && other < inputs - 1; ++other)
          read_wire(bits, wires[other + (other >= slot)], other);
        count_cells(bits, cells);
      }
      choose_wire(sweep, prices, cells, own_seed, is_new, wires[slot]);
    }
    *table = table_of(inputs, slot);
  }

 private:
  static constexpr int kNoFeature = 1 << 17, kUnitsPerShrink = 2048;

  // The first line holds the cells' totals. The others go cell by cell, so that those in use lie together.
  Line& line(int cell, size_t turn) { return lines_[1 + cell * tiles_.size() + turn]; }

  // With rows that gain nothing, up to whole vectors.
  void pad() {
    const uint32_t last = active.empty() ? 0 : active.back().row();
    active.resize((active.size() + kLanes - 1) / kLanes * kLanes, {last << kUnitBits | 16});
  }

  // Keeps a random part of the rows, if they have more units than 16-bit sums hold. Returns their units.
  int64_t thin(const Sweep& sweep, uint32_t seed) {
    for (;; seed = scramble(seed + 1)) {
      pad();
      int64_t units = 0;
      for (const Active one : active) units += abs(one.units());
      sweep.add_up_wide(&units, 1);
      if (units <= sweep.most_entries) return units;
      const uint32_t bar = (sweep.most_entries * 15 / 16 << 32) / units, offset = sweep.first_row + seed;
      active.resize(select(active.data(), [=](Words rows) { return scramble((rows >> kUnitBits) + offset) < bar; }));
    }
  }

  // Copies the active rows that pass, and returns their number.
  template <class Passes>
  size_t select(Active* to, Passes passes) const {
    uint32_t *const first = reinterpret_cast<uint32_t*>(to), *end = first;
    for (const Active *at = active.data(), *last = at + active.size(); at < last; at += kLanes)
      end = append_where(end, load<Words>(at), passes(load<Words>(at)));
    return end - first;
  }

  void draw_tiles(int64_t tiles, int64_t first, uint32_t seed) {
    tiles_[0] = first;
    for (size_t turn = 1; turn < tiles_.size(); ++turn)
      tiles_[turn] = (first + 1 + (seed + turn) % (tiles - 1)) % tiles;
  }

  // Sets one bit of each row's cell. Returns the number of ones.
  size_t read_wire(const Bits& bits, int32_t wire, int bit) {
    const uint8_t* const column = bits.feature(wire);
    Words ones = {};
    for (Active *at = active.data(), *last = at + active.size(); at < last; at += kLanes) {
      const Words rows = load<Words>(at);
      const Words values = bits_at(column, rows >> kUnitBits & kRowMask, at->row(), at[kLanes - 1].row());
      store(at, (rows & ~(1u << (kCellShift + bit))) | values << (kCellShift + bit));
      ones += values;
    }
    return sum_of(ones);
  }

  void count_cells(const Bits& bits, int cells) {
    lists_.fill(bits, active.data(), active.size(), cells);
    for (int cell = 0; cell < cells; ++cell) lines_[0].sums[cell] = lists_.total(cell);
    for (size_t turn = 0; turn < tiles_.size(); ++turn) {
      for (int cell = 0; cell < cells; ++cell) lists_.count(bits.tile(tiles_[turn]), cell, line(cell, turn));
    }
  }

  // Only the rows on the wire's rarer side are counted. The other side has what remains of each cell's sums.
  void divide_cells(const Bits& bits, int32_t wire, int bit) {
    const int cells = 1 << bit;
    const uint32_t side = 2 * read_wire(bits, wire, bit) < active.size();
    if (rarer_.size() < active.size()) rarer_.resize(active.size());
    const size_t count = select(rarer_.data(), [=](Words rows) { return (rows >> (kCellShift + bit) & 1) == side; });
    lists_.fill(bits, rarer_.data(), count, cells);
    const auto divide = [=](auto counted, int16_t* off, int16_t* on) {
      const decltype(counted) rest = load<decltype(counted)>(off) - counted;
      store(side ? on : off, counted), store(side ? off : on, rest);
    };
    for (int cell = 0; cell < cells; ++cell)
      divide(lists_.total(cell), lines_[0].sums + cell, lines_[0].sums + cells + cell);
    for (size_t turn = 0; turn < tiles_.size(); ++turn) {
      for (int cell = 0; cell < cells; ++cell) {
        Line counted;
        lists_.count(bits.tile(tiles_[turn]), cell, counted);
        int16_t *const off = line(cell, turn).sums, *const on = line(cells + cell, turn).sums;
        for (int at = 0; at < kLineBits; at += 2 * kLanes) divide(load<Shorts>(counted.sums + at), off + at, on + at);
      }
    }
  }

  // It leaves the sums of the wire's two halves of each cell in `halves_`.
  void choose_wire(const Sweep& sweep, const uint16_t* prices, int cells, uint32_t seed, bool is_new, int32_t& wire) {
    const size_t stride = tiles_.size();
    const Line* lines = lines_.data();
    if (sweep.add_up) {
      added_up_.assign(lines, lines + 1 + cells * stride);
      sweep.add_up(added_up_[0].sums, added_up_.size() * kLineBits);
      lines = added_up_.data();
    }
    const auto take = [&](int32_t feature, size_t turn) {
      int worth = 0;
      for (int cell = 0; cell < cells; ++cell) {
        halves_[cell][1] = lines[1 + cell * stride + turn].sums[Line::place_of(feature)];
        halves_[cell][0] = lines[0].sums[cell] - halves_[cell][1];
        for (const int sum : halves_[cell]) worth += std::max(abs(sum) - shrink_, 0);
      }
      return wire = feature, worth;
    };
    int best = is_new ? -kNoFeature : take(wire, 0);
    for (size_t turn = 0; turn < stride; ++turn) {
      const int64_t first = tiles_[turn] * kLineBits;
      const uint32_t tile_seed = seed + tiles_[turn];
      const int32_t key = best_in_tile(sweep, prices + first, lines[0].sums, lines + 1 + turn, cells, tile_seed);
      if (key >> 9 > best) best = key >> 9, take(first + ((key ^ tile_seed) & 511), turn);
    }
  }

  // The largest of: worth less price, above 9 bits that are the feature's number xor the seed, which breaks ties.
  int32_t best_in_tile(const Sweep& sweep, const uint16_t* prices, const int16_t* totals, const Line* lines, int cells,
                       uint32_t seed) const {
    const Shorts shrink = Shorts{} + int16_t(shrink_);
    Ints best = Ints{} - (kNoFeature << 9);
    for (int at = 0; at < kLineBits; at += 2 * kLanes) {
      Halves worth = Halves{} - uint16_t(2 * cells * shrink_);
      for (int cell = 0; cell < cells; ++cell) {
        const Shorts on = load<Shorts>(lines[cell * tiles_.size()].sums + at), off = totals[cell] - on;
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

  uint64_t table_of(int inputs, int slot) const {
    int sums[kMostCells];
    for (int entry = 0; entry < 1 << inputs; ++entry)
      sums[entry] = halves_[entry >> (slot + 1) << slot | (entry & ((1 << slot) - 1))][entry >> slot & 1];
    uint64_t table = 0;
    for (int entry = 0; entry < 1 << inputs; ++entry) {
      int neighbours = 0;
      for (int i = 0; i < inputs; ++i) neighbours += sums[entry ^ 1 << i];
      // With little evidence, an entry follows its neighbours.
      table |= uint64_t(sums[entry] * inputs + (abs(sums[entry]) <= shrink_) * neighbours > 0) << entry;
    }
    return table;
  }

  CellLists lists_;
  std::vector<Active> rarer_;
  std::vector<int64_t> tiles_;
  std::vector<Line> lines_, added_up_;
  int shrink_, halves_[kMostHalves][2];
};
