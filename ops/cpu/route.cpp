// Checks a layer's wires and orders its work, for every device.
//
// Inputs are the vertices of a graph whose edges are the gates. A depth-first walk visits gates that share an input
// one after another, so each row is fetched from memory about once. Listing the uses of each input lets the backward
// pass gather: no atomics, and the same sums on any number of threads.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include "../backend.h"
#include "threads.h"

namespace lgn {
namespace {

// Where the reads of each input begin, once they are sorted by input.
std::vector<int32_t> checked_starts(const int64_t* wire, int64_t count, int64_t inputs) {
  STD_TORCH_CHECK(inputs >= 0 && inputs < (1 << 30) && count < INT32_MAX, "the layer is too wide");
  std::vector<int32_t> starts(inputs + 1);
  for (int64_t i = 0; i < count; ++i) {
    STD_TORCH_CHECK(wire[i] >= 0 && wire[i] < inputs, "a wire reads input ", wire[i], " of ", inputs);
    ++starts[wire[i] + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

Tensor readers(Tensor wires, int64_t inputs) {
  STD_TORCH_CHECK(wires.scalar_type() == ScalarType::Long && wires.is_contiguous(), "wires must be int64");
  const int64_t count = wires.numel();
  const int64_t* wire = static_cast<const int64_t*>(wires.data_ptr());
  std::vector<int32_t> next = checked_starts(wire, count, inputs);
  Tensor planned = torch::stable::new_empty(wires, {Readers::length(inputs, count)}, ScalarType::Int);
  const Readers lists(static_cast<int32_t*>(planned.data_ptr()), count);
  std::copy(wire, wire + count, const_cast<int32_t*>(lists.indices));
  std::copy(next.begin(), next.end(), const_cast<int32_t*>(lists.starts));
  for (int32_t i = 0; i < count; ++i) const_cast<int32_t*>(lists.positions)[next[wire[i]]++] = i;
  return planned;
}

Tensor route(Tensor wires, int64_t inputs) {
  STD_TORCH_CHECK(
      wires.scalar_type() == ScalarType::Long && wires.dim() == 2 && wires.size(0) == 2 && wires.is_contiguous(),
      "wires must be int64 of shape [2, gates]");
  const int64_t gates = wires.size(1);
  const int64_t* wire = static_cast<const int64_t*>(wires.data_ptr());
  const std::vector<int32_t> starts = checked_starts(wire, 2 * gates, inputs);
  std::vector<Use> by_input(2 * gates);
  std::vector<int32_t> next(starts);
  for (int32_t gate = 0; gate < gates; ++gate) {
    for (int side = 0; side < 2; ++side)
      by_input[next[wire[side * gates + gate]]++] = {2 * gate + side, int32_t(wire[(1 - side) * gates + gate]), -1};
  }

  Tensor planned = torch::stable::new_empty(wires, {Route::length(inputs, gates)}, ScalarType::Int);
  const Route lists(static_cast<int32_t*>(planned.data_ptr()), gates);
  auto* gate_wires = const_cast<GateWires*>(lists.wires);
  auto* gate_visits = const_cast<GateVisit*>(lists.gate_visits);
  auto* input_visit = const_cast<InputVisit*>(lists.input_visits);
  auto* uses = const_cast<Use*>(lists.uses);
  int32_t used = 0, visited = 0;
  std::vector<bool> input_seen(inputs), gate_seen(gates);
  std::vector<int32_t> pending;
  for (int32_t root = 0; root < inputs; ++root) {
    for (pending.push_back(root); !pending.empty();) {
      const int32_t input = pending.back();
      pending.pop_back();
      if (input_seen[input]) continue;
      input_seen[input] = true;
      *input_visit++ = {input, used};
      // Gates met before come first: the kernel's branches then follow a pattern.
      std::partition(by_input.begin() + starts[input], by_input.begin() + starts[input + 1],
                     [&](Use use) -> bool { return gate_seen[use.gate_and_side / 2]; });
      for (int32_t i = starts[input]; i < starts[input + 1]; ++i) {
        Use& use = uses[used++] = by_input[i];
        const int32_t gate = use.gate_and_side / 2;
        if (gate_seen[gate]) continue;
        gate_seen[gate] = true;
        const int32_t a = wire[gate], b = wire[gates + gate];
        use.visit = visited++;
        gate_wires[gate] = {a, b, use.visit};
        gate_visits[use.visit] = {gate, a, b};
        pending.push_back(use.other_input);
      }
    }
  }
  *input_visit = {0, used};
  return planned;
}

// Changes when a value does, or when two swap places.
int64_t checksum(Tensor values) {
  STD_TORCH_CHECK(values.is_contiguous(), "the values must be contiguous");
  const int64_t words = values.numel() * values.element_size() / 4;
  const uint32_t* word = static_cast<const uint32_t*>(values.data_ptr());
  std::atomic<uint64_t> total{0};
  in_parallel(words / 2, 1, [&](int64_t begin, int64_t end) {
    uint64_t sum = 0;
    for (int64_t i = begin; i < end; ++i) {
      uint64_t pair;
      memcpy(&pair, word + 2 * i, sizeof pair);
      const uint64_t key = uint64_t(i + 1) * 0x9e3779b97f4a7c15u, mixed = pair ^ key;
      sum += (mixed & 0xffffffffu) * (mixed >> 32) + pair;
    }
    total += sum;
  });
  return int64_t(total.load() + (words % 2 ? word[words - 1] : 0));
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(lgn_cpu, m) {
  m.def("route(Tensor wires, int inputs) -> Tensor");
  m.def("readers(Tensor wires, int inputs) -> Tensor");
  m.def("checksum(Tensor values) -> int");
}

STABLE_TORCH_LIBRARY_IMPL(lgn_cpu, CPU, m) {
  m.impl("route", TORCH_BOX(&route));
  m.impl("readers", TORCH_BOX(&readers));
  m.impl("checksum", TORCH_BOX(&checksum));
}

}  // namespace lgn
