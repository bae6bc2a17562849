// A layer of gates with fixed wires. A team takes one row. Teams follow the layer's route, so neighbours share an
// input row and find it in the cache.
#include "samples.cuh"

namespace lgn {
namespace {

constexpr int kUsesAtOnce = 2;  // so that their loads are in flight together

template <class Basis, class Element, int Count>
__global__ void forward_kernel(const Dense layer, const Teams teams, Element* y) {
  const int64_t number = teams.of(start_thread());
  if (number >= layer.gates) return;
  const GateVisit visit = layer.route.gate_visits[number];
  const Gate<Basis> gate(layer.coefficients, visit.gate);
#pragma unroll 1
  for (int64_t at = teams.member() * Count; at < layer.batch; at += teams.size() * Count) {
    const Samples<Count> a(row_of<Element>(layer.x, visit.a, layer.batch), at),
        b(row_of<Element>(layer.x, visit.b, layer.batch), at);
    Samples<Count> result;
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) result.values[i] = Basis::value(gate.c, a.values[i], b.values[i]);
    result.store(y + visit.row * row_length<Element>(layer.batch), at);
  }
}

template <class Basis>
__global__ void packed_forward_kernel(const Dense layer, Packed* y) {
  const int64_t thread = start_thread(), words = row_length<Packed>(layer.batch);
  const int64_t index = thread / words, word = thread % words;
  if (index >= layer.gates) return;
  const GateVisit wires = layer.route.by_row[index];
  const PackedGate<Basis> gate(layer.coefficients + int64_t(wires.gate) * Basis::kTerms);
  y[thread].bits = gate(row_of<Packed>(layer.x, wires.a, layer.batch)[word].bits,
                        row_of<Packed>(layer.x, wires.b, layer.batch)[word].bits);
}

// The whole team calls it with one gate's moments, as seen from one side. Later parts of a batch add to the first.
template <class Basis>
__device__ __forceinline__ void add_up_moments(const Teams teams, float* moments, int side, bool is_first, float* row) {
  sum_over_lanes<Basis::kMoments>(moments, teams.size());
  if (teams.member()) return;
  float gradient[Basis::kTerms];
  Basis::coefficient_gradient(moments, gradient);
  LGN_UNROLL
  for (int k = 0; k < Basis::kTerms; ++k)
    row[mirrored(k, side)] = gradient[k] + (is_first ? 0 : row[mirrored(k, side)]);
}

template <class Basis, class Element, class Gradient, int Count>
__global__ void coefficient_gradient_kernel(const Dense layer, const Teams teams, const Gradients gradients) {
  const int64_t number = teams.of(start_thread());
  if (number >= layer.gates) return;
  const GateVisit wires = gradients.order_in(layer.route)[number];
  const int64_t gate = wires.gate;
  float moments[Basis::kMoments] = {};
#pragma unroll 1
  for (int64_t at = teams.member() * Count; at < layer.batch; at += teams.size() * Count) {
    const Samples<Count> grad(row_of<Gradient>(gradients.y, gradients.row_of(gate, number), layer.batch), at),
        a(row_of<Element>(layer.x, wires.a, layer.batch), at), b(row_of<Element>(layer.x, wires.b, layer.batch), at);
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) Basis::add_moments(moments, grad.values[i], a.values[i], b.values[i]);
  }
  add_up_moments<Basis>(teams, moments, 0, true, gradients.coefficients + gate * Basis::kTerms);
}

// Each input gathers its gradient from the gates that use it, and sums the moments of those that it meets first.
template <class Basis, class Element, class Gradient, int Count>
__global__ void backward_kernel(const Dense layer, const Teams teams, const Gradients gradients) {
  const int64_t number = teams.of(start_thread());
  if (number >= layer.inputs) return;
  const InputVisit visit = layer.route.input_visits[number];
  const int end = layer.route.input_visits[number + 1].first_use;
#pragma unroll 1
  for (int64_t start = 0; start < layer.batch; start += teams.size() * Count) {
    // Lanes past the batch must still meet the others, and bring zeros.
    const int64_t at = start + teams.member() * Count;
    const bool is_inside = at < layer.batch;
    const Samples<Count> own(row_of<Element>(layer.x, visit.input, layer.batch), at, is_inside);
    Samples<Count> sum;
#pragma unroll 1
    for (int first = visit.first_use; first < end; first += kUsesAtOnce) {
      Use uses[kUsesAtOnce];
      Gate<Basis> gates[kUsesAtOnce];
      Samples<Count> grads[kUsesAtOnce], others[kUsesAtOnce];
      LGN_UNROLL
      for (int u = 0; u < kUsesAtOnce; ++u) uses[u] = layer.route.uses[first + u < end ? first + u : first];
      LGN_UNROLL
      for (int u = 0; u < kUsesAtOnce; ++u) {
        const int gate = uses[u].gate();
        const bool exist = is_inside && first + u < end;
        gates[u] = Gate<Basis>(layer.coefficients, gate, uses[u].side());
        grads[u] = Samples<Count>(row_of<Gradient>(gradients.y, gradients.row_of(gate, uses[u].visit()), layer.batch),
                                  at, exist);
        others[u] = Samples<Count>(row_of<Element>(layer.x, uses[u].other_input, layer.batch), at, exist);
      }
      LGN_UNROLL
      for (int u = 0; u < kUsesAtOnce; ++u) {
        LGN_UNROLL
        for (int i = 0; i < Count; ++i)
          sum.values[i] += grads[u].values[i] * Basis::slopes(gates[u].c, own.values[i], others[u].values[i]).a;
      }
      LGN_UNROLL
      for (int u = 0; u < kUsesAtOnce; ++u) {
        if (first + u >= end || !uses[u].is_first()) continue;
        float moments[Basis::kMoments] = {};
        LGN_UNROLL
        for (int i = 0; i < Count; ++i)
          Basis::add_moments(moments, grads[u].values[i], own.values[i], others[u].values[i]);
        add_up_moments<Basis>(teams, moments, uses[u].side(), start == 0,
                              gradients.coefficients + int64_t(uses[u].gate()) * Basis::kTerms);
      }
    }
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) sum.values[i] *= gradients.x_factor;
    if (is_inside)
      sum.store(static_cast<Gradient*>(gradients.x) + visit.gradient_row * row_length<Gradient>(layer.batch), at);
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
    using Element = decltype(element);
    with_count<kWidest<Element>>(layer.batch, layer.x, y, [&](auto count) {
      using Count = decltype(count);
      const Teams teams(layer.batch, Count::value);
      const auto run = [&](auto basis) {
        launch(layer.device, teams.threads(layer.gates), forward_kernel<decltype(basis), Element, Count::value>, layer,
               teams, static_cast<Element*>(y));
      };
      discrete ? run(Discrete{}) : with_basis(layer.terms, run);
    });
  });
}

bool dense_scores(const Tensor&, const Dense&, const Groups&, float*) { return false; }

void dense_backward(const Tensor&, const Dense& layer, const Gradients& gradients) {
  with_basis(layer.terms, [&](auto basis) {
    with_elements(layer.storage, gradients.storage, [&](auto element, auto gradient) {
      using Basis = decltype(basis);
      using Gradient = decltype(gradient);
      using Element = decltype(element);
      with_count<kWidest<Gradient>>(layer.batch, layer.x, gradients.y, [&](auto count) {
        constexpr int kCount = decltype(count)::value;
        const Teams teams(layer.batch, kCount);
        launch(layer.device, teams.threads(gradients.x ? layer.inputs : layer.gates),
               gradients.x ? backward_kernel<Basis, Element, Gradient, kCount>
                           : coefficient_gradient_kernel<Basis, Element, Gradient, kCount>,
               layer, teams, gradients);
      });
    });
  });
}

}  // namespace lgn
