// A layer of relaxed lookup tables. A warp takes one node, and a lane one sample at a time.
#include "samples.cuh"

namespace lgn {
namespace {

template <int FanIn, class Element>
__device__ __forceinline__ void load_inputs(const Lookup& layer, int64_t node, int64_t at, float* x) {
  LGN_UNROLL
  for (int i = 0; i < FanIn; ++i) x[i] = read(row_of<Element>(layer.x, layer.input_of(node, i), layer.batch), at);
}

template <int FanIn, class Element>
__global__ void lookup_kernel(const Lookup layer, Element* y) {
  const int64_t node = start_thread() / kWarp;
  if (node >= layer.nodes) return;
#pragma unroll 1
  for (int64_t at = lane_number(); at < layer.batch; at += kWarp) {
    float x[FanIn];
    load_inputs<FanIn, Element>(layer, node, at, x);
    write(y + node * row_length<Element>(layer.batch), at, table_value<FanIn>(layer.entries + (node << FanIn), x));
  }
}

template <int FanIn, class Element>
__global__ void lookup_backward_kernel(const Lookup layer, const Gradients gradients) {
  const int64_t node = start_thread() / kWarp;
  if (node >= layer.nodes) return;
  float moments[1 << FanIn] = {};
#pragma unroll 1
  for (int64_t at = lane_number(); at < layer.batch; at += kWarp) {
    float x[FanIn], grad_x[FanIn] = {};
    load_inputs<FanIn, Element>(layer, node, at, x);
    const float grad = read(row_of<Element>(gradients.y, node, layer.batch), at);
    table_backward<FanIn>(layer.entries + (node << FanIn), x, grad, grad_x, moments);
    if (!gradients.x) continue;
    LGN_UNROLL
    for (int i = 0; i < FanIn; ++i) {
      Element* const row =
          static_cast<Element*>(gradients.x) + layer.slot_of(node, i) * row_length<Element>(layer.batch);
      write(row, at, gradients.x_factor * grad_x[i]);
    }
  }
  sum_over_lanes<1 << FanIn>(moments);
  if (lane_number()) return;
  LGN_UNROLL
  for (int entry = 0; entry < 1 << FanIn; ++entry) gradients.coefficients[(node << FanIn) + entry] = moments[entry];
}

}  // namespace

void lookup_forward(const Lookup& layer, void* y) {
  with_fan_in(layer.fan_in, [&](auto fan_in) {
    with_real_element(layer.storage, [&](auto element) {
      using Element = decltype(element);
      launch(layer.device, layer.nodes * kWarp, lookup_kernel<decltype(fan_in)::value, Element>, layer,
             static_cast<Element*>(y));
    });
  });
}

void lookup_backward(const Lookup& layer, const Gradients& gradients) {
  with_fan_in(layer.fan_in, [&](auto fan_in) {
    with_real_element(layer.storage, [&](auto element) {
      launch(layer.device, layer.nodes * kWarp, lookup_backward_kernel<decltype(fan_in)::value, decltype(element)>,
             layer, gradients);
    });
  });
}

}  // namespace lgn
