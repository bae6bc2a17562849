// Exact refitting of one voting layer of lookup tables, on the discrete circuit. docs/refitting.md has the method.
//
// A round refits one node of each class. Threads first share the rows, to find the gains, and then the nodes. All that
// decides anything is an integer, so the result is the same on any number of threads and at any vector width.
#include "pack.h"
#include "wires.h"

#define LGN_EXPORT extern "C" __attribute__((visibility("default")))

namespace {

constexpr int64_t kSlicesPerThread = 4;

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

}  // namespace

// Each returns 1 if there is no memory.
#define LGN_GUARDED(call)           \
  try {                             \
    return call, 0;                 \
  } catch (const std::bad_alloc&) { \
    return 1;                       \
  }

LGN_EXPORT int lgn_pack(const Bits* bits, const uint8_t* rows, int64_t count, int64_t columns, const Test* tests,
                        int64_t features,
                        int64_t threads){LGN_GUARDED(pack(*bits, rows, count, columns, tests, features, threads))}

LGN_EXPORT int lgn_score(const Bits* bits, const Nodes* nodes, int32_t* scores, int64_t threads){
    LGN_GUARDED(for_each(bits -> blocks, threads,
                         [&](int64_t block, int64_t) { score_block(*bits, *nodes, block, scores); }))}

LGN_EXPORT int lgn_sweep(const Bits* bits, const Nodes* nodes, const Sweep* sweep, int64_t threads) {
  LGN_GUARDED(run_sweep(*bits, *nodes, *sweep, threads))
}
