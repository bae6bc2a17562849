// What a device implements. bindings.cpp checks and allocates the tensors, and is linked once with cpu/ and once
// with cuda/. Activations are feature-major: one row of `batch` samples per wire, `row_length` apart. Those of
// a convolution have no padding.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include <cmath>
#include <initializer_list>
#include <vector>

#include "adam.h"
#include "gate_algebra.h"
#include "table_algebra.h"

namespace lgn {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

enum class Storage { kFloat, kBFloat16, kPacked };

// The order in which kernels visit a layer. cpu/route.cpp builds it from checked wires. Inputs are given as their rows.
struct alignas(16) GateVisit {
  int32_t gate, a, b, row;
};
struct InputVisit {
  int32_t input, gradient_row;
  int32_t first_use;  // its uses end where those of the next visit begin
};
struct Use {
  int32_t gate_and_side;  // 2 * gate, plus 1 where the input is b
  int32_t other_input;
  int32_t visit_and_turn;  // 2 * the gate's visit, plus 1 for the second of its two uses. The first sums its moments

  LGN_INLINE int32_t gate() const { return gate_and_side >> 1; }
  LGN_INLINE int side() const { return gate_and_side & 1; }
  LGN_INLINE int32_t visit() const { return visit_and_turn >> 1; }
  LGN_INLINE bool is_first() const { return !(visit_and_turn & 1); }
};
struct Route {
  const GateVisit *gate_visits, *by_row;
  const int32_t* visit_of_gate;
  const Use* uses;
  const InputVisit* input_visits;

  // The lists lie end to end in an int32 tensor, and so do the routes of a stack.
  static int64_t length(int64_t inputs, int64_t gates) { return (15 * gates + 3 * (inputs + 1) + 3) / 4 * 4; }
  Route(const int32_t* data, int64_t gates)
      : gate_visits(reinterpret_cast<const GateVisit*>(data)),
        by_row(gate_visits + gates),
        visit_of_gate(data + 8 * gates),
        uses(reinterpret_cast<const Use*>(data + 9 * gates)),
        input_visits(reinterpret_cast<const InputVisit*>(data + 15 * gates)) {}
};

// Checked indices, and for each input the positions in them that name it. cpu/route.cpp builds it.
struct Readers {
  const int32_t *indices, *positions, *starts;

  static int64_t length(int64_t inputs, int64_t count) { return 2 * count + inputs + 1; }
  Readers(const int32_t* data, int64_t count) : indices(data), positions(data + count), starts(data + 2 * count) {}
};

struct Choice {
  int device;
  int64_t gates;
  int terms;
  bool has_angles;  // 4 per gate, in place of 16 logits
  const float *logits, *table;
  const int8_t* frozen;             // each gate's function, or -1 where it learns; null if all do
  const float *beta, *beta_factor;  // these and the seed are null under the softmax sampler
  const int64_t* seed;

  LGN_INLINE float noise_scale() const { return fabsf(*beta) * *beta_factor; }
  LGN_INLINE float noise_scale_slope() const { return *beta > 0 ? *beta_factor : *beta < 0 ? -*beta_factor : 0; }
};

struct ChoiceGradients {
  float* logits;
  float* beta;  // one partial sum per 16 gates
  Adam adam;
  Trained trained;  // if it has a value, Adam updates that, and `logits` is not written
};

struct Dense {
  int device;
  int64_t inputs, gates, batch;
  int terms;
  Storage storage;
  const void* x;
  const float* coefficients;
  Route route;
};

// Row `slot` of the output is the sum of its candidates' rows, weighted. Weights under `least` count as 0, and get no
// gradient.
struct Blend {
  int device;
  int64_t inputs, slots, candidates, batch;
  Storage storage, output_storage;
  const void* x;
  const float* weights;
  float least;
  Readers readers;

  LGN_INLINE bool counts(float weight) const { return !(weight < least) && weight != 0; }
};

// Each input of each node is a slot. A gradient of x has a row for each of those.
struct Lookup {
  int device;
  int64_t nodes, batch;
  int fan_in;
  Storage storage;
  const void* x;
  const float* entries;
  const int32_t* wires;  // checked; null where x has a row for each slot too

  LGN_INLINE int64_t slot_of(int64_t node, int input) const { return input * nodes + node; }
  LGN_INLINE int64_t input_of(int64_t node, int input) const {
    return wires ? wires[slot_of(node, input)] : slot_of(node, input);
  }
};

// A window's movement along one axis.
struct Slide {
  int32_t extent, size, stride, padding, positions;

  // What the window covers at this offset. Padding lies outside [0, extent).
  LGN_INLINE int32_t at(int32_t position, int32_t offset) const { return position * stride - padding + offset; }
  LGN_INLINE bool holds(int32_t place) const { return uint32_t(place) < uint32_t(extent); }
};

// Each kernel is a tree of gates over some cells of a window, and the pool takes the first largest of its values.
// A tree of depth 0 is its one leaf, which leaves the pool alone.
struct Conv {
  int device;
  int64_t channels, kernels, batch;
  int depth, terms;
  Slide rows, columns, pool_rows, pool_columns;
  Storage storage;
  const void* x;
  const float* coefficients;
  Readers cells;  // [kernels][leaves], each (channel, dy, dx)

  LGN_INLINE int64_t gates() const { return kernels * ((1 << depth) - 1); }
  LGN_INLINE int64_t plane() const { return int64_t(rows.extent) * columns.extent; }
  LGN_INLINE int64_t pooled_plane() const { return int64_t(pool_rows.positions) * pool_columns.positions; }
  LGN_INLINE bool pools() const { return pool_rows.size * pool_columns.size > 1; }
};

struct Gradients {
  const void* y;
  void* x;              // null where it is not needed
  float* coefficients;  // or a blend's weights, which may be null too
  float x_factor;
  uint32_t gates_per_row = 1;  // of y. Under a GroupSum, the gates of a group all get the same gradient
  bool by_visit = false;       // the order of y's rows, inside a stack
  Storage storage = {};        // of a dense layer's: that of its activations, unless those are packed

  LGN_INLINE int64_t row_of(int32_t gate, int64_t visit) const {
    return by_visit ? visit : gates_per_row > 1 ? uint32_t(gate) / gates_per_row : gate;
  }
  // The gates in the order of y's rows.
  LGN_INLINE const GateVisit* order_in(const Route& route) const { return by_visit ? route.gate_visits : route.by_row; }
};

struct Groups {
  int device;
  int64_t groups, size, batch;
  Storage storage;
  float scale;
};

// A circuit as in lgn_lightning/circuit/tasks.py, and the rows to run it on. For a GPU alone: a CPU has engine/.
struct alignas(16) Test {
  int32_t column, low, span, slot;
};
struct alignas(16) Task {
  int32_t first, sum;
  int16_t count, code, inverted, power;
};
struct Inference {
  int device;
  const uint8_t* rows;
  int64_t count, columns;
  const Test* tests;
  int64_t test_count;
  const Task* tasks;
  const int32_t *starts, *host_starts;
  int64_t depths;
  const void* operands;
  bool narrow_operands;
  const int32_t* bias;
  int64_t sums, slots;
  int32_t *votes, *winners;
};

// An uninitialised, contiguous tensor on the device of `like`.
Tensor allocate(const Tensor& like, std::initializer_list<int64_t> sizes, ScalarType type);

void choose(const Choice&, float* coefficients);
void choose_backward(const Choice&, const float* grad_coefficients, const ChoiceGradients&);
void dense_forward(const Dense&, bool discrete, void* y);
// `group_sum` of a layer's rows, without storing them. False where the device leaves that to the two calls.
bool dense_scores(const Tensor& like, const Dense&, const Groups&, float* scores);
void dense_backward(const Tensor& like, const Dense&, const Gradients&);
void blend_forward(const Blend&, void* y);
void blend_backward(const Blend&, const Gradients&);
void lookup_forward(const Lookup&, void* y);
void lookup_backward(const Lookup&, const Gradients&);
// `winners` has a byte for each value of y, in the device's own order: the pool's cell that gave it. It is empty where
// nothing is pooled.
void conv_forward(const Tensor& like, const Conv&, bool discrete, void* y, uint8_t* winners);
void conv_backward(const Tensor& like, const Conv&, const uint8_t* winners, const Gradients&);
// Scores and their gradient are [batch, groups].
void group_sum(const Tensor& like, const Groups&, const void* x, float* scores);
void group_sum_backward(const Groups&, const float* grad_scores, void* grad_x);
void pack(int device, const uint8_t* bits, int64_t wires, int64_t batch, Packed* packed);
void adam_step(const Adam&, const std::vector<Trained>&);
void infer(const Tensor& like, const Inference&);

// These turn a run-time option into a type: visit(T{}).
template <class Visit>
void with_basis(int terms, Visit visit) {
  terms == Product::kTerms ? visit(Product{}) : visit(Kinked{});
}

template <class Visit>
void with_real_element(Storage storage, Visit visit) {
  storage == Storage::kBFloat16 ? visit(BFloat16{}) : visit(float{});
}

template <class Visit>
void with_element(Storage storage, Visit visit) {
  storage == Storage::kPacked ? visit(Packed{}) : with_real_element(storage, visit);
}

// visit(input element, other element). They differ only if the input is packed.
template <class Visit>
void with_elements(Storage input, Storage other, Visit visit) {
  with_real_element(other, [&](auto real) { input == Storage::kPacked ? visit(Packed{}, real) : visit(real, real); });
}

template <int FanIn = kMostFanIn, class Visit>
void with_fan_in(int fan_in, Visit visit) {
  if constexpr (FanIn > 2) {
    if (fan_in < FanIn) return with_fan_in<FanIn - 1>(fan_in, visit);
  }
  visit(std::integral_constant<int, FanIn>{});
}

constexpr int kMostDepth = 4;

// visit(basis, depth as a type). Without gates, the basis makes no difference.
template <int Depth = kMostDepth, class Visit>
void with_tree(const Conv& layer, Visit visit) {
  if constexpr (Depth == 0)
    visit(Product{}, std::integral_constant<int, 0>{});
  else if (layer.depth < Depth)
    with_tree<Depth - 1>(layer, visit);
  else
    with_basis(layer.terms, [&](auto basis) { visit(basis, std::integral_constant<int, Depth>{}); });
}

}  // namespace lgn
