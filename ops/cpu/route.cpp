// Checks a layer's wires and orders its work, for every device.
//
// Inputs are the vertices of a graph whose edges are the gates. A depth-first walk visits gates that share an input
// one after another, so each row is fetched from memory about once. Listing the uses of each input lets the backward
// pass gather: no atomics, and the same sums on any number of threads.
//
// Between the layers of a stack, rows lie in the order in which they will be read: activations in that of the next
// layer's inputs, and gradients in that of their own layer's gates. Scattered writes cost little, unlike scattered
// reads.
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

Tensor readers(std::vector<Tensor> layers, int64_t inputs) {
  const Tensor& wires = layers.at(0);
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

template <class T>
T* editable(const T* list) {
  return const_cast<T*>(list);
}

// With every row in the place of its number.
void plan_layer(const int64_t* wire, int64_t inputs, int64_t gates, const Route& route) {
  const std::vector<int32_t> starts = checked_starts(wire, 2 * gates, inputs);
  std::vector<Use> by_input(2 * gates);
  std::vector<int32_t> next(starts);
  for (int32_t gate = 0; gate < gates; ++gate) {
    for (int side = 0; side < 2; ++side)
      by_input[next[wire[side * gates + gate]]++] = {2 * gate + side, int32_t(wire[(1 - side) * gates + gate]), 0};
  }
  InputVisit* input_visit = editable(route.input_visits);
  int32_t used = 0, visited = 0;
  std::vector<bool> input_seen(inputs), gate_seen(gates);
  std::vector<int32_t> pending;
  for (int32_t root = 0; root < inputs; ++root) {
    for (pending.push_back(root); !pending.empty();) {
      const int32_t input = pending.back();
      pending.pop_back();
      if (input_seen[input]) continue;
      input_seen[input] = true;
      *input_visit++ = {input, input, used};
      // Gates met before come first: the kernel's branches then follow a pattern.
      std::partition(by_input.begin() + starts[input], by_input.begin() + starts[input + 1],
                     [&](Use use) -> bool { return gate_seen[use.gate()]; });
      for (int32_t i = starts[input]; i < starts[input + 1]; ++i) {
        Use& use = editable(route.uses)[used++] = by_input[i];
        const int32_t gate = use.gate();
        if (!gate_seen[gate]) {
          editable(route.visit_of_gate)[gate] = visited;
          editable(route.gate_visits)[visited++] = {gate, int32_t(wire[gate]), int32_t(wire[gates + gate]), gate};
          pending.push_back(use.other_input);
        }
        use.visit_and_turn = 2 * route.visit_of_gate[gate] + gate_seen[gate];
        gate_seen[gate] = true;
      }
    }
  }
  *input_visit = {0, 0, used};
}

// Moves the `width` rows between two layers, the second of which has so many `gates`.
void link(const Route& writer, int64_t width, const Route& reader, int64_t gates) {
  std::vector<int32_t> row_of(width);
  for (int32_t row = 0; row < width; ++row) {
    InputVisit& visit = editable(reader.input_visits)[row];
    row_of[visit.input] = row;
    visit = {row, writer.visit_of_gate[visit.input], visit.first_use};
    editable(writer.gate_visits)[visit.gradient_row].row = row;
  }
  for (GateVisit* visit = editable(reader.gate_visits); visit < reader.gate_visits + gates; ++visit)
    visit->a = row_of[visit->a], visit->b = row_of[visit->b];
  for (Use* use = editable(reader.uses); use < reader.uses + 2 * gates; ++use)
    use->other_input = row_of[use->other_input];
}

Tensor route(std::vector<Tensor> layers, int64_t inputs) {
  STD_TORCH_CHECK(!layers.empty() && inputs >= 0 && inputs < (1 << 30), "there is no layer, or it is too wide");
  std::vector<int64_t> widths = {inputs}, starts = {0};
  for (const Tensor& wires : layers) {
    STD_TORCH_CHECK(
        wires.scalar_type() == ScalarType::Long && wires.dim() == 2 && wires.size(0) == 2 && wires.is_contiguous(),
        "wires must be int64 of shape [2, gates]");
    starts.push_back(starts.back() + Route::length(widths.back(), wires.size(1)));
    widths.push_back(wires.size(1));
  }
  Tensor planned = torch::stable::new_zeros(layers[0], {starts.back()}, ScalarType::Int);
  const auto of = [&](size_t i) { return Route(static_cast<int32_t*>(planned.data_ptr()) + starts[i], widths[i + 1]); };
  for (size_t i = 0; i < layers.size(); ++i) {
    plan_layer(static_cast<const int64_t*>(layers[i].data_ptr()), widths[i], widths[i + 1], of(i));
    if (i) link(of(i - 1), widths[i], of(i), widths[i + 1]);
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    const Route own = of(i);
    std::for_each_n(own.gate_visits, widths[i + 1], [&](GateVisit visit) { editable(own.by_row)[visit.row] = visit; });
  }
  return planned;
}

// Changes when a value does, or when two swap places.
uint64_t checksum_of(const Tensor& values) {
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
  return total.load() + (words % 2 ? word[words - 1] : 0);
}

int64_t checksum(std::vector<Tensor> all) {
  uint64_t total = 0;
  for (const Tensor& values : all) total = total * 0x9e3779b97f4a7c15u + checksum_of(values);
  return int64_t(total);
}

}  // namespace

STABLE_TORCH_LIBRARY_FRAGMENT(lgn_cpu, m) {
  m.def("route(Tensor[] wires, int inputs) -> Tensor");
  m.def("readers(Tensor[] wires, int inputs) -> Tensor");
  m.def("checksum(Tensor[] values) -> int");
}

STABLE_TORCH_LIBRARY_IMPL(lgn_cpu, CPU, m) {
  m.impl("route", TORCH_BOX(&route));
  m.impl("readers", TORCH_BOX(&readers));
  m.impl("checksum", TORCH_BOX(&checksum));
}

}  // namespace lgn
