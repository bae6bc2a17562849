// Weighted sums of candidate rows: the inputs of gates whose wiring is being learned.
#include <vector>

#include "../backend.h"
#include "rows.h"
#include "threads.h"

namespace lgn {
namespace {

// Rows with a number for each. The list is built without branches, since nothing predicts which candidates count.
template <class Element, class Number>
struct Shortlist {
  std::vector<const Element*> rows;
  std::vector<Number> numbers;
  int64_t size = 0;

  void clear(size_t room) {
    if (rows.size() < room) rows.resize(room), numbers.resize(room);
    size = 0;
  }

  LGN_INLINE void add(const Element* row, Number number, bool counts) {
    rows[size] = row, numbers[size] = number;
    size += counts;
  }
};

template <class V, class Element, class Output>
LGN_INLINE void weighted_sum(const Shortlist<Element, float>& list, int64_t batch, Output* result) {
  constexpr int lanes = Lanes<V>::count;
  along_strips<V>(batch, [&](int64_t at, auto count, auto) __attribute__((always_inline)) {
    V sums[count] = {};
    for (int64_t k = 0; k < list.size; ++k) {
      LGN_UNROLL
      for (int i = 0; i < count; ++i)
        sums[i] = add_scaled(sums[i], splat<V>(list.numbers[k]), list.rows[k], at + i * lanes);
    }
    LGN_UNROLL
    for (int i = 0; i < count; ++i) write(result, at + i * lanes, sums[i]);
  });
}

template <class Element, class Output, class V>
void forward(const Blend& blend, void* output) {
  in_parallel(blend.slots, blend.candidates * (4 + blend.batch / 4), [=](int64_t begin, int64_t end) {
    const Rows<Element> x(blend.x, blend.batch);
    const Rows<Output> y(output, blend.batch);
    Shortlist<Element, float> list;
    for (int64_t slot = begin; slot < end; ++slot) {
      list.clear(blend.candidates);
      for (int64_t k = slot * blend.candidates; k < (slot + 1) * blend.candidates; ++k)
        list.add(x[blend.readers.indices[k]], blend.weights[k], blend.counts(blend.weights[k]));
      weighted_sum<V>(list, blend.batch, y[slot]);
    }
  });
}

template <class Element, class Output, class V>
void backward_to_weights(const Blend& blend, const Gradients& gradients) {
  constexpr int lanes = Lanes<V>::count;
  in_parallel(blend.slots, blend.candidates * (4 + blend.batch / 4), [=](int64_t begin, int64_t end) {
    const Rows<Element> x(blend.x, blend.batch);
    const Rows<Output> grad_y(gradients.y, blend.batch);
    Shortlist<Element, int32_t> list;
    std::vector<float> products(blend.candidates + 4);
    for (int64_t slot = begin; slot < end; ++slot) {
      const int64_t first = slot * blend.candidates;
      grad_y.prefetch(slot + 2);
      list.clear(blend.candidates + 4);
      for (int32_t k = 0; k < blend.candidates; ++k)
        list.add(x[blend.readers.indices[first + k]], k, !(blend.weights[first + k] < blend.least));
      // Four candidates go at a time, so that they share the sum across lanes.
      std::fill_n(list.rows.begin() + list.size, 4, x[0]);
      std::fill(products.begin(), products.end(), 0.0f);
      along_strips<V>(blend.batch, [&](int64_t at, auto count, auto fresh) __attribute__((always_inline)) {
        V grad[count];
        LGN_UNROLL
        for (int i = 0; i < count; ++i) grad[i] = fresh(load<V>(grad_y[slot], at + i * lanes));
        for (int64_t k = 0; k < list.size; k += 4) {
          V sums[4] = {};
          float totals[4];
          LGN_UNROLL
          for (int i = 0; i < count; ++i) {
            LGN_UNROLL
            for (int j = 0; j < 4; ++j) sums[j] = add_scaled(sums[j], grad[i], list.rows[k + j], at + i * lanes);
          }
          sum_lanes<4>(sums, totals);
          LGN_UNROLL
          for (int j = 0; j < 4; ++j) products[k + j] += totals[j];
        }
      });
      std::fill_n(gradients.coefficients + first, blend.candidates, 0.0f);
      for (int64_t k = 0; k < list.size; ++k) gradients.coefficients[first + list.numbers[k]] = products[k];
    }
  });
}

// Each input gathers its gradient from the slots that have it as a candidate.
template <class Output, class V>
void backward_to_inputs(const Blend& blend, const Gradients& gradients) {
  const int64_t reads = blend.slots * blend.candidates;
  in_parallel(blend.inputs, (1 + reads / blend.inputs) * (4 + blend.batch / 4), [=](int64_t begin, int64_t end) {
    const Rows<Output> grad_y(gradients.y, blend.batch), grad_x(gradients.x, blend.batch);
    const Readers readers = blend.readers;
    Shortlist<Output, float> list;
    for (int64_t input = begin; input < end; ++input) {
      list.clear(readers.starts[input + 1] - readers.starts[input]);
      for (int64_t read = readers.starts[input]; read < readers.starts[input + 1]; ++read) {
        const uint32_t position = readers.positions[read];
        const float weight = blend.weights[position];
        list.add(grad_y[position / uint32_t(blend.candidates)], weight, blend.counts(weight));
      }
      weighted_sum<V>(list, blend.batch, grad_x[input]);
    }
  });
}

}  // namespace

void blend_forward(const Blend& blend, void* y) {
  with_elements(blend.storage, blend.output_storage, [&](auto element, auto output) {
    with_lanes(blend.batch,
               [&](auto lanes) { forward<decltype(element), decltype(output), decltype(lanes)>(blend, y); });
  });
}

void blend_backward(const Blend& blend, const Gradients& gradients) {
  with_elements(blend.storage, blend.output_storage, [&](auto element, auto output) {
    with_lanes(blend.batch, [&](auto lanes) {
      if (gradients.coefficients)
        backward_to_weights<decltype(element), decltype(output), decltype(lanes)>(blend, gradients);
      if (gradients.x) backward_to_inputs<decltype(output), decltype(lanes)>(blend, gradients);
    });
  });
}

}  // namespace lgn
