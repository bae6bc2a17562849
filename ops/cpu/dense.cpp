// A layer of gates with fixed wires. The work follows the layer's route (route.cpp), so some rows come in an order that
// the hardware cannot guess, and are prefetched.
#include <vector>

#include "../backend.h"
#include "rows.h"
#include "threads.h"

namespace lgn {
namespace {

// A function of its own, with all that it calls inside it.
#define LGN_FLAT __attribute__((noinline, flatten))

constexpr int64_t kAhead = 8;  // visits between a prefetch and its use
constexpr int64_t kMostParts = 32, kFewestRowsPerPart = 8;

// Takes a layer's rows like OutputRows, and keeps only their sums by group.
template <class V>
struct SummedRows {
  V* sums;
  int64_t batch, vectors;
  uint32_t size;

  template <class Cover, class Value>
  LGN_INLINE void fill(uint32_t row, int64_t, Value value) const {
    V* const sum = sums + row / size * vectors;
    cover_row<Cover>(batch, [&](auto at, int64_t k, auto fresh) { sum[k] += value(at, k, fresh); });
  }
};

// The arguments are copies, which no store can alias.
template <class Basis, class Element, class Cover, class Output>
LGN_FLAT void walk(const Dense layer, const Output y, int64_t begin, int64_t end) {
  using V = VectorOf<Cover>;
  const Rows<Element> x(layer.x, layer.batch);
  const GateVisit* const visits = layer.route.gate_visits;
  GateVisit before = {};
  for (int64_t i = begin; i < end; ++i) {
    // A gate shares one input with the gate before it, as a rule, so only the other is new.
    const GateVisit visit = visits[i], soon = visits[std::min(i + kAhead, end - 1)];
    const int32_t a_is_known = -int32_t((soon.a == before.a) | (soon.a == before.b));
    const Element* const next = x[(soon.b & a_is_known) | (soon.a & ~a_is_known)];
    __builtin_prefetch(layer.coefficients + int64_t(soon.gate) * Basis::kTerms);
    __builtin_prefetch(visits + i + 4 * kAhead);
    before = soon;
    const Gate<Basis> gate(layer.coefficients, visit.gate);
    const Element *a = x[visit.a], *b = x[visit.b];
    y.template fill<Cover>(visit.row, soon.row, [&](auto at, int64_t, auto) {
      prefetch_at(next, at);
      return Basis::value(gate.c, load<V>(a, at), load<V>(b, at));
    });
  }
}

template <class Basis, class Element, class Cover>
void forward(const Dense& layer, void* output) {
  const OutputRows<Element> y(output, layer.gates, layer.batch);
  in_parallel(layer.gates, 16 + layer.batch,
              [&](int64_t begin, int64_t end) { walk<Basis, Element, Cover>(layer, y, begin, end), y.publish(); });
}

// The parts depend on the shape alone, so any number of threads gives the same sums.
template <class Basis, class Element, class Cover>
void forward_to_scores(const Dense& layer, const Groups& shape, float* scores) {
  using V = VectorOf<Cover>;
  int64_t parts = 1;
  while (parts < kMostParts && 2 * parts * kFewestRowsPerPart <= shape.size) parts *= 2;
  const int64_t vectors = vectors_in<Cover>(layer.batch), per_part = shape.groups * vectors;
  const std::unique_ptr<V[]> sums(new V[parts * per_part]);
  in_parallel(parts, (16 + layer.batch) * layer.gates / parts, [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      const SummedRows<V> y = {&sums[part * per_part], layer.batch, vectors, uint32_t(shape.size)};
      std::fill_n(y.sums, per_part, V{});
      walk<Basis, Element, Cover>(layer, y, part * layer.gates / parts, (part + 1) * layer.gates / parts);
    }
  });
  in_parallel(shape.groups, parts * layer.batch / 4, [&](int64_t begin, int64_t end) {
    std::vector<float> totals(layer.batch);
    for (int64_t group = begin; group < end; ++group) {
      cover_row<Cover>(layer.batch, [&](auto at, int64_t k, auto) {
        V total = {};
        for (int64_t part = 0; part < parts; ++part) total += sums[part * per_part + group * vectors + k];
        write(totals.data(), at, total * shape.scale);
      });
      for (int64_t sample = 0; sample < layer.batch; ++sample) scores[sample * shape.groups + group] = totals[sample];
    }
  });
}

// Packed rows are shorter than a cache line, so they are written in their own order.
template <class Basis>
void forward_packed(const Dense& layer, void* output) {
  using Words = uint32_t __attribute__((vector_size(16)));
  const Rows<Packed> x(layer.x, layer.batch), y(output, layer.batch);
  in_parallel(layer.gates, 16 + y.length, [=](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const GateVisit visit = layer.route.by_row[row], soon = layer.route.by_row[std::min(row + 4 * kAhead, end - 1)];
      x.prefetch(soon.a), x.prefetch(soon.b),
          __builtin_prefetch(layer.coefficients + int64_t(soon.gate) * Basis::kTerms);
      const PackedGate<Basis> gate(layer.coefficients + int64_t(visit.gate) * Basis::kTerms);
      const Packed *a = x[visit.a], *b = x[visit.b];
      int64_t word = 0;
      for (; word + 4 <= y.length; word += 4) {
        const Words result = gate(load_bytes<Words>(a + word), load_bytes<Words>(b + word));
        memcpy(y[row] + word, &result, sizeof result);
      }
      for (; word < y.length; ++word) y[row][word].bits = gate(a[word].bits, b[word].bits);
    }
  });
}

// The first layer needs only this. It goes in the order of the gradient's rows, and so does its result.
template <class Basis, class Element, class Gradient, class Cover>
void backward_to_coefficients(const Dense& layer, const Gradients& gradients, float* result) {
  using V = VectorOf<Cover>;
  const Rows<Element> x(layer.x, layer.batch);
  const Rows<Gradient> grad_y(gradients.y, layer.batch);
  const GateVisit* const visits = gradients.order_in(layer.route);
  in_parallel(layer.gates, 16 + layer.batch, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const GateVisit soon = visits[std::min(i + kAhead, end - 1)];
      const auto* const next_grad = grad_y[gradients.row_of(soon.gate, i + kAhead)];
      const auto* grad = grad_y[gradients.row_of(visits[i].gate, i)];
      const auto *a = x[visits[i].a], *b = x[visits[i].b];
      Moments<Basis, V> moments;
      cover_row<Cover>(layer.batch, [&](auto at, int64_t, auto fresh) {
        prefetch_at(next_grad, at), prefetch_at(x[soon.a], at), prefetch_at(x[soon.b], at);
        Basis::add_moments(moments.sums, fresh(load<V>(grad, at)), load<V>(a, at), load<V>(b, at));
      });
      moments.finish(0, result + i * Basis::kTerms);
    }
  });
}

// Each input gathers its gradient from the gates that use it.
template <class Basis, class Element, class Gradient, class Cover>
struct Gatherer {
  using V = VectorOf<Cover>;

  Dense layer;
  Gradients gradients;
  OutputRows<Gradient> grad_x;
  float* by_visit;
  V* sum;  // the gradient of the input at hand, so far
  Rows<Element> x = {layer.x, layer.batch};
  Rows<Gradient> grad_y = {gradients.y, layer.batch};

  // Adds a use's share to the sum. With `row`, that ends the sum, and the share of the gate's other input begins the
  // next one.
  template <bool IsFirst, bool Ends = false>
  LGN_INLINE void pull(const Element* own, int64_t u, int64_t row = 0, int64_t later_row = 0) const {
    const Use use = layer.route.uses[u], soon = layer.route.uses[std::min(u + 2 * kAhead, 2 * layer.gates - 1)];
    const auto* const next_grad = grad_y[gradients.by_visit             ? soon.visit()
                                         : gradients.gates_per_row == 1 ? soon.gate()
                                                                        : 0];
    const Element* const next = x[soon.other_input];
    __builtin_prefetch(layer.coefficients + int64_t(soon.gate()) * Basis::kTerms);
    Gate<Basis> gate(layer.coefficients, use.gate(), use.side());
    LGN_UNROLL
    for (float& coefficient : gate.c) coefficient *= gradients.x_factor;
    const Element* const other = x[use.other_input];
    const auto* const grad = grad_y[gradients.row_of(use.gate(), use.visit())];
    V* const sum = this->sum;
    Moments<Basis, V> moments;
    const auto add = [&](auto at, int64_t k, auto fresh) {
      prefetch_at(next_grad, at), prefetch_at(next, at);
      const V g = load<V>(grad, at), a = load<V>(own, at), b = load<V>(other, at);
      const Slopes<V> slopes = Basis::slopes(gate.c, a, b);
      if (IsFirst) Basis::add_moments(moments.sums, fresh(g), a, b);
      const V total = sum[k] + g * slopes.a;
      sum[k] = Ends ? g * slopes.b : total;
      return total;
    };
    Ends ? grad_x.template fill<Cover>(row, later_row, add) : cover_row<Cover>(layer.batch, add);
    if (!IsFirst) return;
    float* const result = by_visit + int64_t(use.visit()) * Basis::kTerms;
    __builtin_prefetch(result + 64, 1), __builtin_prefetch(layer.route.uses + u + 8 * kAhead);
    moments.finish(use.side(), result);
  }

  // Leaves visit i by its last gate, and goes on while inputs have only that gate and one more, as most do. Returns the
  // next visit. It works on a copy, which no store can alias.
  LGN_FLAT int64_t follow_chain(int64_t i, int64_t end) const {
    const Gatherer self = *this;
    const InputVisit* const visits = layer.route.input_visits;
    const Use* const uses = layer.route.uses;
    for (int64_t u = visits[i + 1].first_use - 1;; u += 2) {
      self.template pull<true, true>(self.x[visits[i].input], u, visits[i].gradient_row,
                                     visits[std::min(i + kAhead, end)].gradient_row);
      if (++i == end || visits[i + 1].first_use != u + 3 || uses[u + 1].gate() != uses[u].gate() ||
          !uses[u + 2].is_first())
        return i;
    }
  }

  LGN_FLAT void run(int64_t begin, int64_t end) const {
    const InputVisit* const visits = layer.route.input_visits;
    const Use* const uses = layer.route.uses;
    bool has_carry = false;  // the share of the last gate's other input is in the sum
    for (int64_t i = begin; i < end;) {
      const int64_t stop = visits[i + 1].first_use;
      int64_t u = visits[i].first_use;
      if (has_carry && u < stop && uses[u].gate() == uses[u - 1].gate())
        ++u;
      else
        std::fill_n(sum, vectors_in<Cover>(layer.batch), V{});
      has_carry = u < stop && uses[stop - 1].is_first();
      for (const Element* own = x[visits[i].input]; u < stop - has_carry; ++u)
        uses[u].is_first() ? pull<true>(own, u) : pull<false>(own, u);
      if (has_carry) {
        i = follow_chain(i, end);
      } else {
        grad_x.template fill<Cover>(visits[i].gradient_row, visits[std::min(i + kAhead, end)].gradient_row,
                                    [&](auto, int64_t k, auto) { return sum[k]; });
        ++i;
      }
    }
    grad_x.publish();
  }
};

template <class Basis, class Element, class Gradient, class Cover>
void backward(const Tensor& like, const Dense& layer, const Gradients& gradients) {
  const bool ends_by_visit = gradients.x || gradients.by_visit;
  const Tensor buffer = allocate(like, {ends_by_visit ? layer.gates : 0, layer.terms}, ScalarType::Float);
  float* const result = ends_by_visit ? static_cast<float*>(buffer.data_ptr()) : gradients.coefficients;
  if (gradients.x) {
    const OutputRows<Gradient> grad_x(gradients.x, layer.inputs, layer.batch);
    in_parallel(
        layer.inputs, (16 + layer.batch) * (1 + 2 * layer.gates / layer.inputs), [&](int64_t begin, int64_t end) {
          std::vector<VectorOf<Cover>> sum(vectors_in<Cover>(layer.batch));
          Gatherer<Basis, Element, Gradient, Cover>{layer, gradients, grad_x, result, sum.data()}.run(begin, end);
        });
  } else {
    backward_to_coefficients<Basis, Element, Gradient, Cover>(layer, gradients, result);
  }
  if (!ends_by_visit) return;
  // Written straight to their gates, these short rows would have threads fighting over cache lines.
  in_parallel(layer.gates, 8, [&](int64_t begin, int64_t end) {
    const int32_t* const visits = layer.route.visit_of_gate;
    float* const by_gate = gradients.coefficients;
    for (int64_t gate = begin; gate < end; ++gate) {
      __builtin_prefetch(result + int64_t(visits[std::min(gate + 8 * kAhead, end - 1)]) * Basis::kTerms);
      __builtin_prefetch(by_gate + (gate + 8 * kAhead) * Basis::kTerms, 1);
      memcpy(by_gate + gate * Basis::kTerms, result + int64_t(visits[gate]) * Basis::kTerms,
             sizeof(float) * Basis::kTerms);
    }
  });
}

// visit(element, cover)
template <class Visit>
void with_real_rows(const Dense& layer, Visit visit) {
  with_real_element(layer.storage, [&](auto element) {
    with_cover<decltype(element)>(layer.batch, [&](auto cover) { visit(element, cover); });
  });
}

}  // namespace

void dense_forward(const Dense& layer, bool discrete, void* y) {
  if (layer.storage == Storage::kPacked)
    return with_basis(layer.terms, [&](auto basis) { forward_packed<decltype(basis)>(layer, y); });
  with_real_rows(layer, [&](auto element, auto cover) {
    const auto run = [&](auto basis) { forward<decltype(basis), decltype(element), decltype(cover)>(layer, y); };
    discrete ? run(Discrete{}) : with_basis(layer.terms, run);
  });
}

bool dense_scores(const Tensor&, const Dense& layer, const Groups& shape, float* scores) {
  if (layer.storage == Storage::kPacked) return false;
  with_real_rows(layer, [&](auto element, auto cover) {
    with_basis(layer.terms, [&](auto basis) {
      forward_to_scores<decltype(basis), decltype(element), decltype(cover)>(layer, shape, scores);
    });
  });
  return true;
}

void dense_backward(const Tensor& like, const Dense& layer, const Gradients& gradients) {
  with_basis(layer.terms, [&](auto basis) {
    with_elements(layer.storage, gradients.storage, [&](auto element, auto gradient) {
      with_cover<decltype(gradient)>(layer.batch, [&](auto cover) {
        backward<decltype(basis), decltype(element), decltype(gradient), decltype(cover)>(like, layer, gradients);
      });
    });
  });
}

}  // namespace lgn
