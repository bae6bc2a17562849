// A layer of gates with fixed wires. A warp takes one row, which at batch 128 is one 16-byte access per thread.
// Warps follow the layer's route, so neighbours share an input row and find it in the cache.
#include "samples.cuh"

namespace lgn {
namespace {

template <class Basis, class Element, int Count>
__global__ void forward_kernel(const Dense layer, Element* __restrict__ y) {
  const int64_t number = thread_number() / kWarp;
  if (number >= layer.gates) return;
  const GateVisit visit = layer.route.gate_visits[number];
  const Gate<Basis> gate(layer.coefficients, visit.gate);
  for (int64_t at = lane_number() * Count; at < layer.batch; at += kWarp * Count) {
    const Samples<Count> a(row_of<Element>(layer.x, visit.a, layer.batch), at),
        b(row_of<Element>(layer.x, visit.b, layer.batch), at);
    Samples<Count> result;
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) result.values[i] = Basis::value(gate.c, a.values[i], b.values[i]);
    result.store(y + visit.gate * row_length<Element>(layer.batch), at);
  }
}

template <class Basis>
__global__ void packed_forward_kernel(const Dense layer, Packed* __restrict__ y) {
  const int64_t words = row_length<Packed>(layer.batch), index = thread_number() / words,
                word = thread_number() % words;
  if (index >= layer.gates) return;
  const GateWires wires = layer.route.wires[index];
  const PackedGate<Basis> gate(layer.coefficients + index * Basis::kTerms);
  y[index * words + word].bits = gate(row_of<Packed>(layer.x, wires.a, layer.batch)[word].bits,
                                      row_of<Packed>(layer.x, wires.b, layer.batch)[word].bits);
}

// The whole warp sums one gate's moments over the batch, as seen from the input `own`.
template <class Basis, class Element, int Count>
__device__ __forceinline__ void sum_moments(const Dense& layer, const Gradients& gradients, int64_t gate, int side,
                                            int64_t own, int64_t other) {
  float moments[Basis::kMoments] = {};
  for (int64_t at = lane_number() * Count; at < layer.batch; at += kWarp * Count) {
    const Samples<Count> grad(row_of<GradientOf<Element>>(gradients.y, gradients.row_of_gate(gate), layer.batch), at);
    const Samples<Count> a(row_of<Element>(layer.x, own, layer.batch), at),
        b(row_of<Element>(layer.x, other, layer.batch), at);
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) Basis::add_moments(moments, grad.values[i], a.values[i], b.values[i]);
  }
  LGN_UNROLL
  for (int k = 0; k < Basis::kMoments; ++k) moments[k] = warp_sum(moments[k]);
  if (lane_number() == 0)
    store_coefficient_gradient<Basis>(moments, side, gradients.coefficients + gate * Basis::kTerms);
}

template <class Basis, class Element, int Count>
__global__ void coefficient_gradient_kernel(const Dense layer, const Gradients gradients) {
  const int64_t gate = thread_number() / kWarp;
  if (gate >= layer.gates) return;
  sum_moments<Basis, Element, Count>(layer, gradients, gate, 0, layer.route.wires[gate].a, layer.route.wires[gate].b);
}

// Each input gathers its gradient from the gates that use it. The moments then reread those rows from the cache.
template <class Basis, class Element, int Count>
__global__ void backward_kernel(const Dense layer, const Gradients gradients) {
  const int64_t number = thread_number() / kWarp;
  if (number >= layer.inputs) return;
  const InputVisit visit = layer.route.input_visits[number];
  const int end = layer.route.input_visits[number + 1].first_use;
  for (int64_t at = lane_number() * Count; at < layer.batch; at += kWarp * Count) {
    const Samples<Count> own(row_of<Element>(layer.x, visit.input, layer.batch), at);
    Samples<Count> sum;
    for (int u = visit.first_use; u < end; ++u) {
      const Use use = layer.route.uses[u];
      const Gate<Basis> gate(layer.coefficients, use.gate_and_side >> 1, use.gate_and_side & 1);
      const Samples<Count> grad(
          row_of<GradientOf<Element>>(gradients.y, gradients.row_of_gate(use.gate_and_side >> 1), layer.batch), at);
      const Samples<Count> other(row_of<Element>(layer.x, use.other_input, layer.batch), at);
      LGN_UNROLL
      for (int i = 0; i < Count; ++i)
        sum.values[i] += grad.values[i] * Basis::slopes(gate.c, own.values[i], other.values[i]).a;
    }
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) sum.values[i] *= gradients.x_factor;
    sum.store(
        static_cast<GradientOf<Element>*>(gradients.x) + visit.input * row_length<GradientOf<Element>>(layer.batch),
        at);
  }
  for (int u = visit.first_use; u < end; ++u) {
    const Use use = layer.route.uses[u];
    if (use.visit >= 0)
      sum_moments<Basis, Element, Count>(layer, gradients, use.gate_and_side >> 1, use.gate_and_side & 1, visit.input,
                                         use.other_input);
  }
}

}  // namespace

void dense_forward(const Dense& layer, bool discrete, void* y) {
  if (layer.storage == Storage::kPacked) {
    return with_basis(layer.terms, [&](auto basis) {
      launch(layer.device, layer.gates * row_length<Packed>(layer.batch), packed_forward_kernel<decltype(basis)>, layer,
             static_cast<Packed*>(y));
    });
  }
  with_real_element(layer.storage, [&](auto element) {
    with_count(layer.batch, layer.x, y, [&](auto count) {
      using Element = decltype(element);
      using Count = decltype(count);
      const auto run = [&](auto basis) {
        launch(layer.device, layer.gates * kWarp, forward_kernel<decltype(basis), Element, Count::value>, layer,
               static_cast<Element*>(y));
      };
      discrete ? run(Discrete{}) : with_basis(layer.terms, run);
    });
  });
}

void dense_backward(const Tensor&, const Dense& layer, const Gradients& gradients) {
  with_basis(layer.terms, [&](auto basis) {
    with_element(layer.storage, [&](auto element) {
      with_count(layer.batch, layer.x, gradients.y, [&](auto count) {
        using Basis = decltype(basis);
        using Element = decltype(element);
        constexpr int kCount = decltype(count)::value;
        if (gradients.x)
          launch(layer.device, layer.inputs * kWarp, backward_kernel<Basis, Element, kCount>, layer, gradients);
        else
          launch(layer.device, layer.gates * kWarp, coefficient_gradient_kernel<Basis, Element, kCount>, layer,
                 gradients);
      });
    });
  });
}

}  // namespace lgn
