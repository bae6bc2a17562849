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
  in_parallel(layer.gates, 16 + layer.batch, [&](int64_t begin, int64_t end) {
    const Rows<Element> x(layer.x, layer.batch);
    const OutputRows<Element> y(output, layer.gates, layer.batch);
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
      y.template fill<V>(visit.gate, [&](int64_t at, int64_t, auto) {
        return Basis::value(gate.c, load<V>(a, at), load<V>(b, at));
      });
    }
    y.publish();
  });
}

// Packed rows are shorter than a cache line, so the gates go in their own order.
template <class Basis>
void forward_packed(const Dense& layer, void* output) {
  using Words = uint32_t __attribute__((vector_size(16), aligned(4)));
  const Rows<Packed> x(layer.x, layer.batch), y(output, layer.batch);
  in_parallel(layer.gates, 16 + y.length, [=](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const PackedGate<Basis> gate(layer.coefficients + index * Basis::kTerms);
      const Packed *a = x[layer.route.wires[index].a], *b = x[layer.route.wires[index].b];
      int64_t word = 0;
      for (; word + 4 <= y.length; word += 4)
        *reinterpret_cast<Words*>(y[index] + word) = gate(load_bytes<Words>(a + word), load_bytes<Words>(b + word));
      for (; word < y.length; ++word) y[index][word].bits = gate(a[word].bits, b[word].bits);
    }
  });
}

template <class Basis, class V>
LGN_INLINE void finish_moments(const V* moments, int side, float* row) {
  float sums[Basis::kMoments];
  sum_lanes<Basis::kMoments>(moments, sums);
  store_coefficient_gradient<Basis>(sums, side, row);
}

// The first layer needs only this.
template <class Basis, class Element, class V>
void backward_to_coefficients(const Dense& layer, const DenseGradients& gradients) {
  const Rows<Element> x(layer.x, layer.batch);
  const Rows<GradientOf<Element>> grad_y(gradients.y, layer.batch);
  in_parallel(layer.gates, 16 + layer.batch, [=](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const GateWires soon = layer.route.wires[std::min(index + kAhead, end - 1)];
      x.prefetch(soon.a), x.prefetch(soon.b), grad_y.prefetch(index + kAhead);
      const auto *a = x[layer.route.wires[index].a], *b = x[layer.route.wires[index].b];
      V moments[Basis::kMoments] = {};
      along_row<V>(layer.batch, [&](int64_t at, int64_t, auto fresh) {
        Basis::add_moments(moments, fresh(load<V>(grad_y[index], at)), load<V>(a, at), load<V>(b, at));
      });
      finish_moments<Basis>(moments, 0, gradients.coefficients + index * Basis::kTerms);
    }
  });
}

// One use of an input: the gate as seen from that input, its other input, and its output's gradient.
template <class Basis, class Element>
struct Reader {
  Gate<Basis> gate;
  const Element* other;
  const GradientOf<Element>* grad;

  // The input's gradient from this gate. With `moments`, also sums those.
  template <class V, class Fresh>
  LGN_INLINE V pull(V own, int64_t at, Fresh fresh, V* moments) const {
    const V g = load<V>(grad, at), b = load<V>(other, at);
    if (moments) Basis::add_moments(moments, fresh(g), own, b);
    return g * Basis::slope(gate.c, own, b);
  }
};

// Each input gathers its gradient from the gates that use it. The arguments are copies, which no store can alias.
template <class Basis, class Element, class V>
__attribute__((noinline)) void gather(const Dense layer, const DenseGradients gradients, float* by_visit,
                                      int64_t begin, int64_t end) {
  const Rows<Element> x(layer.x, layer.batch);
  const Rows<GradientOf<Element>> grad_y(gradients.y, layer.batch);
  const OutputRows<GradientOf<Element>> grad_x(gradients.x, layer.inputs, layer.batch);
  const Route route = layer.route;
  const auto prefetch = [&](int64_t use) __attribute__((always_inline)) {
    const Use soon = route.uses[std::min(use + 2 * kAhead, 2 * layer.gates - 1)];
    grad_y.prefetch(soon.gate_and_side >> 1), x.prefetch(soon.other_input);
    __builtin_prefetch(layer.coefficients + int64_t(soon.gate_and_side >> 1) * Basis::kTerms);
  };
  const auto reader = [&](Use use) __attribute__((always_inline)) {
    const int64_t gate = use.gate_and_side >> 1;
    return Reader<Basis, Element>{{layer.coefficients, gate, use.gate_and_side & 1}, x[use.other_input], grad_y[gate]};
  };
  const auto finish = [&](Use use, const V* moments) __attribute__((always_inline)) {
    finish_moments<Basis>(moments, use.gate_and_side & 1, by_visit + int64_t(use.visit) * Basis::kTerms);
  };
  std::vector<V> sums(layer.batch / Lanes<V>::count + 1);
  V* const sum = sums.data();

  for (int64_t i = begin; i < end; ++i) {
    const int64_t input = route.input_visits[i].input, first = route.input_visits[i].first_use;
    const int64_t count = route.input_visits[i + 1].first_use - first;
    const Use* uses = route.uses + first;
    const Element* own = x[input];
    grad_x.prefetch(route.input_visits[std::min(i + kAhead, end - 1)].input);
    if (__builtin_expect(count == 2 && uses[0].visit < 0 && uses[1].visit >= 0, 1)) {
      // Between layers of equal width nearly every input is such a link: the gate the walk came by, and the next.
      prefetch(first + 1);
      const auto behind = reader(uses[0]), ahead = reader(uses[1]);
      V moments[Basis::kMoments] = {};
      grad_x.template fill<V>(input, [&](int64_t at, int64_t, auto fresh) __attribute__((always_inline)) {
        const V a = load<V>(own, at);
        return gradients.x_factor * (behind.template pull<V>(a, at, fresh, nullptr) + ahead.pull(a, at, fresh, moments));
      });
      finish(uses[1], moments);
      continue;
    }
    for (int64_t u = 0; u < count; ++u) {
      prefetch(first + u);
      const auto gate = reader(uses[u]);
      const auto add = [&](V* moments) __attribute__((always_inline)) {
        along_row<V>(layer.batch, [&](int64_t at, int64_t k, auto fresh) {
          sum[k] += gate.pull(load<V>(own, at), at, fresh, moments);
        });
      };
      V moments[Basis::kMoments] = {};
      if (uses[u].visit < 0) add(nullptr);
      else add(moments), finish(uses[u], moments);
    }
    grad_x.template fill<V>(input, [&](int64_t, int64_t k, auto) { return gradients.x_factor * std::exchange(sum[k], V{}); });
  }
  grad_x.publish();
}

template <class Basis, class Element, class V>
void backward(const Dense& layer, const DenseGradients& gradients, float* by_visit) {
  in_parallel(layer.inputs, (16 + layer.batch) * (1 + 2 * layer.gates / layer.inputs),
              [&](int64_t begin, int64_t end) { gather<Basis, Element, V>(layer, gradients, by_visit, begin, end); });
  // Written straight to their gates, these short rows would have threads fighting over cache lines.
  in_parallel(layer.gates, 8, [&](int64_t begin, int64_t end) {
    for (int64_t gate = begin; gate < end; ++gate)
      memcpy(gradients.coefficients + gate * Basis::kTerms, by_visit + int64_t(layer.route.wires[gate].visit) * Basis::kTerms,
             sizeof(float) * Basis::kTerms);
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

void dense_backward(const Tensor& like, const Dense& layer, const DenseGradients& gradients) {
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
