// A layer of gates with fixed wires. The work follows the layer's route (route.cpp), so rows come in an order that
// the hardware cannot guess, and are prefetched.
#include <vector>

#include "../backend.h"
#include "rows.h"
#include "threads.h"

namespace lgn {
namespace {

constexpr int64_t kAhead = 8;  // visits between a prefetch and its use

template <class Basis, class Element, class V>
void forward(const Dense& layer, void* output) {
  const OutputRows<Element> rows(output, layer.gates, layer.batch);
  in_parallel(layer.gates, 16 + layer.batch, [&](int64_t begin, int64_t end) {
    const Rows<Element> x(layer.x, layer.batch);
    const OutputRows<Element> y = rows;
    const float* const coefficients = layer.coefficients;
    const GateVisit* const visits = layer.route.gate_visits;
    GateVisit before = visits[begin];
    for (int64_t i = begin; i < end; ++i) {
      // A gate shares one input with the gate before it, as a rule, so only the other is new.
      const GateVisit visit = visits[i], soon = visits[std::min(i + kAhead, end - 1)];
      const int32_t a_is_known = -int32_t((soon.a == before.a) | (soon.a == before.b));
      x.prefetch((soon.b & a_is_known) | (soon.a & ~a_is_known)), y.prefetch(soon.gate);
      __builtin_prefetch(coefficients + int64_t(soon.gate) * Basis::kTerms);
      before = soon;
      const Gate<Basis> gate(coefficients, visit.gate);
      const Element *a = x[visit.a], *b = x[visit.b];
      y.template fill<V>(
          visit.gate, [&](int64_t at, int64_t, auto) { return Basis::value(gate.c, load<V>(a, at), load<V>(b, at)); });
    }
    y.publish();
  });
}

// Packed rows are shorter than a cache line, so the gates go in their own order.
template <class Basis>
void forward_packed(const Dense& layer, void* output) {
  using Words = uint32_t __attribute__((vector_size(16)));
  const Rows<Packed> x(layer.x, layer.batch), y(output, layer.batch);
  in_parallel(layer.gates, 16 + y.length, [=](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const GateWires soon = layer.route.wires[std::min(index + 4 * kAhead, end - 1)];
      x.prefetch(soon.a), x.prefetch(soon.b);
      const PackedGate<Basis> gate(layer.coefficients + index * Basis::kTerms);
      const Packed *a = x[layer.route.wires[index].a], *b = x[layer.route.wires[index].b];
      int64_t word = 0;
      for (; word + 4 <= y.length; word += 4) {
        const Words result = gate(load_bytes<Words>(a + word), load_bytes<Words>(b + word));
        memcpy(y[index] + word, &result, sizeof result);
      }
      for (; word < y.length; ++word) y[index][word].bits = gate(a[word].bits, b[word].bits);
    }
  });
}

// The first layer needs only this.
template <class Basis, class Element, class V>
void backward_to_coefficients(const Dense& layer, const Gradients& gradients) {
  const Rows<Element> x(layer.x, layer.batch);
  const Rows<GradientOf<Element>> grad_y(gradients.y, layer.batch);
  in_parallel(layer.gates, 16 + layer.batch, [=](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const GateWires soon = layer.route.wires[std::min(index + kAhead, end - 1)];
      x.prefetch(soon.a), x.prefetch(soon.b), grad_y.prefetch(gradients.row_of_gate(index + kAhead));
      const auto* grad = grad_y[gradients.row_of_gate(index)];
      const auto *a = x[layer.route.wires[index].a], *b = x[layer.route.wires[index].b];
      V moments[Basis::kMoments] = {};
      along_row<V>(layer.batch, [&](int64_t at, int64_t, auto fresh) {
        Basis::add_moments(moments, fresh(load<V>(grad, at)), load<V>(a, at), load<V>(b, at));
      });
      finish_moments<Basis>(moments, 0, gradients.coefficients + index * Basis::kTerms);
    }
  });
}

// Each input gathers its gradient from the gates that use it. The arguments are copies, which no store can alias.
template <class Basis, class Element, class V>
__attribute__((noinline)) void gather(const Dense layer, const Gradients gradients,
                                      const OutputRows<GradientOf<Element>> grad_x, float* by_visit, int64_t begin,
                                      int64_t end) {
  const Rows<Element> x(layer.x, layer.batch);
  const Rows<GradientOf<Element>> grad_y(gradients.y, layer.batch);
  const Route route = layer.route;
  const float factor = gradients.x_factor;
  std::vector<V> sums(layer.batch / Lanes<V>::count + 1);
  V* const sum = sums.data();
  int32_t carried = -1;  // the use whose share of the gradient is in `sum` already

  for (int64_t i = begin; i < end; ++i) {
    const int64_t input = route.input_visits[i].input, stop = route.input_visits[i + 1].first_use;
    int64_t u = route.input_visits[i].first_use;
    const Element* own = x[input];
    grad_x.prefetch(route.input_visits[std::min(i + kAhead, end - 1)].input);
    if (u < stop && route.uses[u].gate_and_side == carried)
      ++u;
    else
      std::fill(sums.begin(), sums.end(), V{});
    carried = -1;

    for (; u < stop; ++u) {
      const Use use = route.uses[u], soon = route.uses[std::min(u + 2 * kAhead, 2 * layer.gates - 1)];
      if (gradients.gates_per_row == 1) grad_y.prefetch(soon.gate_and_side >> 1);
      x.prefetch(soon.other_input);
      __builtin_prefetch(layer.coefficients + int64_t(soon.gate_and_side >> 1) * Basis::kTerms);
      const int side = use.gate_and_side & 1;
      const Gate<Basis> gate(layer.coefficients, use.gate_and_side >> 1, side);
      const Element* other = x[use.other_input];
      const auto* grad = grad_y[gradients.row_of_gate(use.gate_and_side >> 1)];
      if (use.visit < 0) {
        along_row<V>(layer.batch, [&](int64_t at, int64_t k, auto) {
          sum[k] += load<V>(grad, at) * Basis::slopes(gate.c, load<V>(own, at), load<V>(other, at)).a;
        });
        continue;
      }
      V moments[Basis::kMoments] = {};
      const auto pull = [&](int64_t at, int64_t k, auto fresh, bool carry) __attribute__((always_inline)) {
        const V g = load<V>(grad, at), a = load<V>(own, at), b = load<V>(other, at);
        const Slopes<V> slopes = Basis::slopes(gate.c, a, b);
        Basis::add_moments(moments, fresh(g), a, b);
        const V total = sum[k] + g * slopes.a;
        sum[k] = carry ? g * slopes.b : total;
        return total;
      };
      if (u + 1 < stop) {
        along_row<V>(layer.batch, [&](int64_t at, int64_t k, auto fresh) { pull(at, k, fresh, false); });
      } else {
        // The walk usually leaves by an input's last gate. One pass then ends this row, and begins the next.
        grad_x.template fill<V>(input,
                                [&](int64_t at, int64_t k, auto fresh) { return factor * pull(at, k, fresh, true); });
        carried = use.gate_and_side ^ 1;
      }
      finish_moments<Basis>(moments, side, by_visit + int64_t(use.visit) * Basis::kTerms);
    }
    if (carried < 0) grad_x.template fill<V>(input, [&](int64_t, int64_t k, auto) { return factor * sum[k]; });
  }
  grad_x.publish();
}

template <class Basis, class Element, class V>
void backward(const Dense& layer, const Gradients& gradients, float* by_visit) {
  const OutputRows<GradientOf<Element>> grad_x(gradients.x, layer.inputs, layer.batch);
  in_parallel(layer.inputs, (16 + layer.batch) * (1 + 2 * layer.gates / layer.inputs), [&](int64_t begin, int64_t end) {
    gather<Basis, Element, V>(layer, gradients, grad_x, by_visit, begin, end);
  });
  // Written straight to their gates, these short rows would have threads fighting over cache lines.
  in_parallel(layer.gates, 8, [&](int64_t begin, int64_t end) {
    const GateWires* const wires = layer.route.wires;
    float* const by_gate = gradients.coefficients;
    for (int64_t gate = begin; gate < end; ++gate) {
      __builtin_prefetch(by_visit + int64_t(wires[std::min(gate + 8 * kAhead, end - 1)].visit) * Basis::kTerms);
      memcpy(by_gate + gate * Basis::kTerms, by_visit + int64_t(wires[gate].visit) * Basis::kTerms,
             sizeof(float) * Basis::kTerms);
    }
  });
}

}  // namespace

void dense_forward(const Dense& layer, bool discrete, void* y) {
  if (layer.storage == Storage::kPacked)
    return with_basis(layer.terms, [&](auto basis) { forward_packed<decltype(basis)>(layer, y); });
  with_real_element(layer.storage, [&](auto element) {
    with_lanes(layer.batch, [&](auto lanes) {
      const auto run = [&](auto basis) { forward<decltype(basis), decltype(element), decltype(lanes)>(layer, y); };
      discrete ? run(Discrete{}) : with_basis(layer.terms, run);
    });
  });
}

void dense_backward(const Tensor& like, const Dense& layer, const Gradients& gradients) {
  with_basis(layer.terms, [&](auto basis) {
    with_element(layer.storage, [&](auto element) {
      with_lanes(layer.batch, [&](auto lanes) {
        using Basis = decltype(basis);
        using Element = decltype(element);
        if (!gradients.x) return backward_to_coefficients<Basis, Element, decltype(lanes)>(layer, gradients);
        const Tensor by_visit = allocate(like, {layer.gates, layer.terms}, ScalarType::Float);
        backward<Basis, Element, decltype(lanes)>(layer, gradients, static_cast<float*>(by_visit.data_ptr()));
      });
    });
  });
}

}  // namespace lgn
