// What a device implements. bindings.cpp checks and allocates the tensors, and is linked once with cpu/ and once
// with cuda/. Activations are feature-major: one contiguous row of `batch` samples per wire.
#pragma once

#include <torch/csrc/stable/tensor.h>

#include <cmath>
#include <initializer_list>

#include "gate_algebra.h"

namespace lgn {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

enum class Storage { kFloat, kBFloat16, kPacked };

// The order in which kernels visit a layer. cpu/route.cpp builds it from checked wires.
struct GateWires {
  int32_t a, b, visit;
};
struct GateVisit {
  int32_t gate, a, b;
};
struct InputVisit {
  int32_t input, first_use;  // its uses end where those of the next visit begin
};
struct Use {
  int32_t gate_and_side;  // 2 * gate, plus 1 where the input is b
  int32_t other_input;
  int32_t visit;  // the gate's, if this is the first of its two uses, which sums its moments; else -1
};
struct Route {
  const GateWires* wires;
  const GateVisit* gate_visits;
  const InputVisit* input_visits;
  const Use* uses;

  // The four lists lie end to end in one int32 tensor.
  static int64_t length(int64_t inputs, int64_t gates) { return 12 * gates + 2 * (inputs + 1); }
  Route(const int32_t* data, int64_t gates)
      : wires(reinterpret_cast<const GateWires*>(data)),
        gate_visits(reinterpret_cast<const GateVisit*>(data + 3 * gates)),
        input_visits(reinterpret_cast<const InputVisit*>(data + 12 * gates)),
        uses(reinterpret_cast<const Use*>(data + 6 * gates)) {}
};

struct Choice {
  int device;
  int64_t gates;
  int terms;
  const float *logits, *table;
  const float *beta, *beta_factor;  // these and the seed are null under the softmax sampler
  const int64_t* seed;

  LGN_INLINE float noise_scale() const { return fabsf(*beta) * *beta_factor; }
  LGN_INLINE float noise_scale_slope() const { return *beta > 0 ? *beta_factor : *beta < 0 ? -*beta_factor : 0; }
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

// Gradients are stored like the activations, or as floats where those are packed.
struct DenseGradients {
  const void* y;
  void* x;  // null where it is not needed
  float* coefficients;
  float x_factor;
};

struct Groups {
  int device;
  int64_t groups, size, batch;
  Storage storage;
  float scale;
};

// A compiled circuit (runtime/circuit.h) and the rows to run it on.
struct Inference {
  const uint8_t* rows;
  int64_t count, columns;
  const uint8_t* cuts;
  int64_t cut_count;
  const uint32_t* runs;  // in host memory on every device
  int64_t run_count;
  const void* operands;
  bool narrow_operands;
  const uint32_t* bias;
  int64_t classes, slots;
  uint32_t *votes, *winners;
};

// An uninitialised, contiguous tensor on the device of `like`.
Tensor allocate(const Tensor& like, std::initializer_list<int64_t> sizes, ScalarType type);

void choose(const Choice&, float* coefficients);
// `grad_beta` gets one partial sum per 16 gates.
void choose_backward(const Choice&, const float* grad_coefficients, float* grad_logits, float* grad_beta);
void dense_forward(const Dense&, bool discrete, void* y);
void dense_backward(const Tensor& like, const Dense&, const DenseGradients&);
// Scores and their gradient are [batch, groups].
void group_sum(const Tensor& like, const Groups&, const void* x, float* scores);
void group_sum_backward(const Groups&, const float* grad_scores, void* grad_x);
void pack(int device, const uint8_t* bits, int64_t wires, int64_t batch, Packed* packed);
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

template <class Element>
using GradientOf = std::conditional_t<std::is_same_v<Element, Packed>, float, Element>;

}  // namespace lgn
