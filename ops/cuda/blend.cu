// Weighted sums of candidate rows. A warp takes one row, so its lanes agree on which candidates count.
#include "samples.cuh"

namespace lgn {
namespace {

template <int Count, class Element>
__device__ __forceinline__ void add_row(Samples<Count>& sum, float weight, const Element* row, int64_t at) {
  const Samples<Count> part(row, at);
  LGN_UNROLL
  for (int i = 0; i < Count; ++i) sum.values[i] += weight * part.values[i];
}

template <class Element, class Output, int Count>
__global__ void blend_kernel(const Blend blend, Output* y) {
  const int64_t slot = start_thread() / kWarp;
  if (slot >= blend.slots) return;
  for (int64_t at = lane_number() * Count; at < blend.batch; at += kWarp * Count) {
    Samples<Count> sum;
    for (int64_t k = slot * blend.candidates; k < (slot + 1) * blend.candidates; ++k) {
      if (blend.counts(blend.weights[k]))
        add_row(sum, blend.weights[k], row_of<Element>(blend.x, blend.readers.indices[k], blend.batch), at);
    }
    sum.store(y + slot * row_length<Output>(blend.batch), at);
  }
}

template <class Element, class Output, int Count>
__global__ void weight_gradient_kernel(const Blend blend, const Gradients gradients) {
  const int64_t slot = start_thread() / kWarp;
  if (slot >= blend.slots) return;
  for (int64_t k = slot * blend.candidates; k < (slot + 1) * blend.candidates; ++k) {
    float product = 0;
    if (!(blend.weights[k] < blend.least)) {
      for (int64_t at = lane_number() * Count; at < blend.batch; at += kWarp * Count) {
        const Samples<Count> grad(row_of<Output>(gradients.y, slot, blend.batch), at),
            x(row_of<Element>(blend.x, blend.readers.indices[k], blend.batch), at);
        LGN_UNROLL
        for (int i = 0; i < Count; ++i) product += grad.values[i] * x.values[i];
      }
      sum_over_lanes<1>(&product);
    }
    if (lane_number() == 0) gradients.coefficients[k] = product;
  }
}

// Each input gathers its gradient from the slots that have it as a candidate.
template <class Output, int Count>
__global__ void candidate_gradient_kernel(const Blend blend, const Gradients gradients) {
  const int64_t input = start_thread() / kWarp;
  if (input >= blend.inputs) return;
  for (int64_t at = lane_number() * Count; at < blend.batch; at += kWarp * Count) {
    Samples<Count> sum;
    for (int read = blend.readers.starts[input]; read < blend.readers.starts[input + 1]; ++read) {
      const int position = blend.readers.positions[read];
      if (blend.counts(blend.weights[position]))
        add_row(sum, blend.weights[position],
                row_of<Output>(gradients.y, position / int(blend.candidates), blend.batch), at);
    }
    sum.store(static_cast<Output*>(gradients.x) + input * row_length<Output>(blend.batch), at);
  }
}

}  // namespace

void blend_forward(const Blend& blend, void* y) {
  with_elements(blend.storage, blend.output_storage, [&](auto element, auto output) {
    using Element = decltype(element);
    using Output = decltype(output);
    with_count(blend.batch, blend.x, y, [&](auto count) {
      launch(blend.device, blend.slots * kWarp, blend_kernel<Element, Output, decltype(count)::value>, blend,
             static_cast<Output*>(y));
    });
  });
}

void blend_backward(const Blend& blend, const Gradients& gradients) {
  with_elements(blend.storage, blend.output_storage, [&](auto element, auto output) {
    using Element = decltype(element);
    using Output = decltype(output);
    with_count(blend.batch, blend.x, gradients.y, [&](auto count) {
      constexpr int kCount = decltype(count)::value;
      if (gradients.coefficients)
        launch(blend.device, blend.slots * kWarp, weight_gradient_kernel<Element, Output, kCount>, blend, gradients);
      if (gradients.x)
        launch(blend.device, blend.inputs * kWarp, candidate_gradient_kernel<Output, kCount>, blend, gradients);
    });
  });
}

}  // namespace lgn
