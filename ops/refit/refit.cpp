// Exact refitting of one voting layer of lookup tables, on the discrete circuit. docs/refitting.md has the method.
//
// A round refits one node of each class. Threads first share the rows, to find the gains, and then the nodes. All that
// decides anything is an integer, so the result is the same on any number of threads and at any vector width.
#include "pack.h"
#include "terms.h"

#define LGN_EXPORT extern "C" __attribute__((visibility("default")))

namespace {

constexpr int64_t kSlicesPerThread = 4, kFewestBlocksOfTerms = 4;

struct alignas(64) Worker {
  NodeFitter fitter;
  std::vector<Words> scratch;
  std::vector<uint32_t*> ends;
};

// The active rows of some blocks, by class.
struct Slice {
  int64_t first, end, room;
  std::unique_ptr<uint32_t[]> rows;
  std::vector<int64_t> counts;
};

class Prices {
 public:
  Prices(const Bits& bits, const Sweep& sweep) : opening_(sweep.opening), uses_(sweep.features) {
    prices_.assign(bits.tiles * kLineBits, 0xffff);
    for (int32_t feature = 0; feature < sweep.features; ++feature) use(&feature, 1, 0);
  }

  void use(const int32_t* wires, int64_t count, int change) {
    for (const int32_t* wire = wires; wire < wires + count; ++wire) {
      uint16_t& price = prices_[*wire / kLineBits * kLineBits + Line::place_of(*wire)];
      // Written only if it changes, so that the other threads keep their copies.
      if (const uint16_t now = (uses_[*wire] += change) ? 0 : opening_; price != now) price = now;
    }
  }

  const uint16_t* data() const { return prices_.data(); }

 private:
  int64_t opening_;
  std::vector<int32_t> uses_;
  std::vector<uint16_t> prices_;
};

void run_sweep(const Bits& bits, Nodes nodes, const Sweep& sweep, int64_t threads) {
  const int64_t classes = nodes.classes, wires_per_round = classes * nodes.inputs;
  const std::unique_ptr<int32_t[]> memory(new int32_t[bits.rows() * classes + 16]);
  int32_t* const scores = memory.get() + (0 - uintptr_t(memory.get())) % 64 / 4;
  std::vector<Worker> workers(threads);
  for (Worker& worker : workers) worker.scratch.resize(3 * classes), worker.ends.resize(classes);
  std::vector<Slice> slices(std::min(bits.blocks, kSlicesPerThread * threads));
  for (int64_t index = 0, count = slices.size(); index < count; ++index) {
    const int64_t first = bits.blocks * index / count, end = bits.blocks * (index + 1) / count;
    const int64_t room = (end - first) * kLineBits + 48;  // not a power of two apart, which would share cache sets
    slices[index] = {first, end, room, std::unique_ptr<uint32_t[]>(new uint32_t[room * classes]),
                     std::vector<int64_t>(classes)};
  }
  for_each(bits.blocks, threads, [&](int64_t block, int64_t) { score_block(bits, nodes, block, scores); });
  Prices prices(bits, sweep);
  prices.use(nodes.wires, nodes.rounds * wires_per_round, 1);

  for (int64_t step = 0, before = -1; step < sweep.count; before = sweep.order[step++]) {
    const int64_t round = sweep.order[step];
    const bool is_new = round == nodes.rounds;
    const Turn turn = {before, is_new ? -1 : round, scramble(uint32_t(sweep.seed) + scramble(uint32_t(step + 1)))};
    for_each(slices.size(), threads, [&](int64_t index, int64_t number) {
      Slice& slice = slices[index];
      Worker& worker = workers[number];
      for (int64_t own = 0; own < classes; ++own) worker.ends[own] = &slice.rows[own * slice.room];
      for (int64_t block = slice.first; block < slice.end; ++block)
        gains_of_block(bits, nodes, sweep, turn, block, scores, worker.scratch.data(), worker.ends.data());
      for (int64_t own = 0; own < classes; ++own) slice.counts[own] = worker.ends[own] - &slice.rows[own * slice.room];
    });
    int32_t* const wires = nodes.wires + round * wires_per_round;
    const std::vector<int32_t> earlier(wires, wires + (is_new ? 0 : wires_per_round));
    // Processes must add up their sums in one order.
    for_each(classes, sweep.add_up ? 1 : threads, [&](int64_t own, int64_t number) {
      NodeFitter& fitter = workers[number].fitter;
      fitter.active.clear();
      for (const Slice& slice : slices) {
        const Active* const rows = reinterpret_cast<const Active*>(&slice.rows[own * slice.room]);
        fitter.active.insert(fitter.active.end(), rows, rows + slice.counts[own]);
      }
      int32_t own_wires[kMostInputs];
      uint64_t table;
      std::copy_n(wires + own * nodes.inputs, nodes.inputs, own_wires);
      fitter.fit(bits, sweep, prices.data(), scramble(turn.seed + uint32_t(own)), is_new, nodes.inputs, own_wires,
                 &table);
      std::copy_n(own_wires, nodes.inputs, wires + own * nodes.inputs);
      nodes.tables[round * classes + own] = table;
    });
    prices.use(wires, wires_per_round, 1), prices.use(earlier.data(), earlier.size(), -1);
    nodes.rounds += is_new;
  }
}

// Without `boost.searches`, the terms keep their wires.
void run_boost(const Bits& bits, const Terms& terms, const Sweep& sweep, const Boost& boost, int64_t threads) {
  const int64_t outputs = terms.outputs, inputs = terms.inputs, cells = 1 << inputs;
  const int64_t slices = std::clamp<int64_t>(bits.blocks / kFewestBlocksOfTerms, 1, (threads + outputs - 1) / outputs);
  std::vector<uint8_t> cell_of(outputs * bits.rows());
  std::vector<TermRows> parts;
  for (int64_t own = 0; own < outputs; ++own) {
    for (int64_t slice = 0; slice < slices; ++slice)
      parts.emplace_back(bits, boost, own, bits.blocks * slice / slices * kLineBits,
                         bits.blocks * (slice + 1) / slices * kLineBits, &cell_of[own * bits.rows()]);
  }
  std::vector<Worker> workers(threads);
  std::vector<TermRows::Sums> totals(outputs);
  const auto add_up_cells = [&](const int32_t* wires, int count) {
    for_each(parts.size(), threads,
             [&](int64_t at, int64_t) { parts[at].add_up_cells(bits, wires + at / slices * inputs, count); });
    constexpr int64_t kNumbers = sizeof(TermRows::Sums) / sizeof(int64_t);
    std::vector<int64_t> numbers(outputs * kNumbers);
    for (size_t at = 0; at < parts.size(); ++at) {
      for (int64_t i = 0; i < kNumbers; ++i)
        numbers[at / slices * kNumbers + i] += load<int64_t>(reinterpret_cast<char*>(&parts[at].sums) + 8 * i);
    }
    sweep.add_up_wide(numbers.data(), numbers.size());
    memcpy(totals.data(), numbers.data(), outputs * sizeof(TermRows::Sums));
  };
  const Prices prices(bits, sweep);
  add_up_cells(terms.wires, 0);
  for (int64_t round = 0; round <= terms.rounds; ++round) {
    const uint32_t seed = scramble(uint32_t(sweep.seed) + scramble(uint32_t(round + 1)));
    const bool searches = boost.searches && round < terms.rounds;
    int32_t *const wires = terms.wires + round * outputs * inputs, *values = terms.values + round * outputs * cells;
    for_each(parts.size(), threads, [&](int64_t at, int64_t) {
      const int64_t own = at / slices;
      if (round) parts[at].add(values + (own - outputs) * cells);
      const float scale = double(boost.entries) / double(totals[own].size + 1);
      if (searches) parts[at].draw(scale, scramble(seed + uint32_t(own)) + uint32_t(sweep.first_row));
    });
    if (round == terms.rounds) break;
    for_each(searches ? outputs : 0, sweep.add_up ? 1 : threads, [&](int64_t own, int64_t number) {
      NodeFitter& fitter = workers[number].fitter;
      fitter.active.clear();
      for (const TermRows* part = &parts[own * slices]; part != &parts[own * slices] + slices; ++part) {
        const Active* const rows = reinterpret_cast<const Active*>(part->active.data());
        fitter.active.insert(fitter.active.end(), rows, rows + part->active_count);
      }
      uint64_t unused;
      fitter.fit(bits, sweep, prices.data(), scramble(seed - uint32_t(own + 1)), true, inputs, wires + own * inputs,
                 &unused);
    });
    add_up_cells(wires, inputs);
    for (int64_t at = 0; at < outputs * cells; ++at)
      values[at] = newton_step(totals[at / cells].cells[at % cells], boost);
  }
}

void add_terms(const Bits& bits, const Terms& terms, int32_t* scores, int64_t threads) {
  constexpr int64_t kRows = 8 * kLineBits;
  std::vector<uint8_t> cells(bits.rows());
  for_each((bits.rows() + kRows - 1) / kRows, threads, [&](int64_t slice, int64_t) {
    const int64_t first = slice * kRows, end = std::min(first + kRows, bits.rows());
    for (int64_t term = 0; term < terms.rounds * terms.outputs; ++term) {
      find_cells(bits, terms.wires + term * terms.inputs, terms.inputs, first, end, cells.data());
      add_values(terms.values + (term << terms.inputs), &cells[first], end - first,
                 scores + term % terms.outputs * bits.rows() + first);
    }
  });
}

}  // namespace

// Each returns 1 if there is no memory.
#define LGN_GUARDED(call)           \
  try {                             \
    return call, 0;                 \
  } catch (const std::bad_alloc&) { \
    return 1;                       \
  }

LGN_EXPORT int lgn_pack(const Bits* bits, const uint8_t* rows, int64_t count, int64_t columns, const Test* tests,
                        int64_t features, int64_t threads) {
  LGN_GUARDED(pack(*bits, rows, count, columns, tests, features, threads));
}

LGN_EXPORT int lgn_score(const Bits* bits, const Nodes* nodes, int32_t* scores, int64_t threads) {
  LGN_GUARDED(
      for_each(bits->blocks, threads, [&](int64_t block, int64_t) { score_block(*bits, *nodes, block, scores); }));
}

LGN_EXPORT int lgn_add_terms(const Bits* bits, const Terms* terms, int32_t* scores, int64_t threads) {
  LGN_GUARDED(add_terms(*bits, *terms, scores, threads));
}

LGN_EXPORT int lgn_boost(const Bits* bits, const Terms* terms, const Sweep* sweep, const Boost* boost,
                         int64_t threads) {
  LGN_GUARDED(run_boost(*bits, *terms, *sweep, *boost, threads));
}

LGN_EXPORT int lgn_sweep(const Bits* bits, const Nodes* nodes, const Sweep* sweep, int64_t threads) {
  LGN_GUARDED(run_sweep(*bits, *nodes, *sweep, threads));
}
