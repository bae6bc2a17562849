// Sums of contiguous groups of rows. Ten groups would leave most of a GPU idle, so each is summed in parts first.
#include <algorithm>

#include "samples.cuh"

namespace lgn {
namespace {

constexpr int64_t kMostParts = 256, kFewestRowsPerPart = 8;

// partial is [groups, parts, batch]
template <class Element, int Count>
__global__ void partial_sum_kernel(const Groups shape, const Teams teams, uint32_t parts, const Element* x,
                                   float* partial) {
  const int64_t number = teams.of(start_thread());
  if (number >= shape.groups * parts) return;
  const int64_t group = number / parts, part = number - group * parts;
#pragma unroll 1
  for (int64_t at = teams.member() * Count; at < shape.batch; at += teams.size() * Count) {
    Samples<Count> sum;
    for (int64_t first = part; first < shape.size; first += kFewestRowsPerPart * parts) {
      Samples<Count> rows[kFewestRowsPerPart];
      LGN_UNROLL
      for (int k = 0; k < kFewestRowsPerPart; ++k) {
        const int64_t row = first + k * parts;
        rows[k] = {row_of<Element>(x, group * shape.size + row, shape.batch), at, row < shape.size};
      }
      LGN_UNROLL
      for (int k = 0; k < kFewestRowsPerPart; ++k) {
        LGN_UNROLL
        for (int i = 0; i < Count; ++i) sum.values[i] += rows[k].values[i];
      }
    }
    sum.store(partial + number * shape.batch, at);
  }
}

// A warp takes a group's scores of Count samples.
template <int Count>
__global__ void total_kernel(const Groups shape, uint32_t parts, const float* partial, float* scores) {
  const int64_t first = start_thread() / kWarp * Count, group = first / shape.batch, at = first - group * shape.batch;
  if (group >= shape.groups) return;
  Samples<Count> sum;
  LGN_UNROLL
  for (int round = 0; round < kMostParts / kWarp; ++round) {
    const uint32_t part = round * kWarp + lane_number();
    const Samples<Count> some(partial + (group * parts + part) * shape.batch, at, part < parts);
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) sum.values[i] += some.values[i];
  }
  sum_over_lanes<Count>(sum.values);
  if (lane_number()) return;
  LGN_UNROLL
  for (int i = 0; i < Count; ++i) scores[(at + i) * shape.groups + group] = sum.values[i] * shape.scale;
}

// A thread reads its samples' gradients once, and writes them to every row of its part.
template <class Element, int Count>
__global__ void spread_kernel(const Groups shape, int64_t parts, const float* grad_scores, Element* grad_x) {
  const int64_t number = start_thread() * Count, at = number % shape.batch, part = number / shape.batch % parts;
  const int64_t group = number / shape.batch / parts;
  if (group >= shape.groups) return;
  Samples<Count> grad;
  LGN_UNROLL
  for (int i = 0; i < Count; ++i) grad.values[i] = grad_scores[(at + i) * shape.groups + group] * shape.scale;
  for (int64_t row = part; row < shape.size; row += parts)
    grad.store(grad_x + (group * shape.size + row) * row_length<Element>(shape.batch), at);
}

}  // namespace

void group_sum(const Tensor& like, const Groups& shape, const void* x, float* scores) {
  const uint32_t parts = std::clamp<int64_t>(shape.size / kFewestRowsPerPart, 1, kMostParts);
  const Tensor buffer = allocate(like, {shape.groups, parts, shape.batch}, ScalarType::Float);
  float* partial = static_cast<float*>(buffer.data_ptr());
  with_count(shape.batch, x, nullptr, [&](auto count) {
    using Count = decltype(count);
    const Teams teams(shape.batch, Count::value);
    with_element(shape.storage, [&](auto element) {
      using Element = decltype(element);
      launch(shape.device, teams.threads(shape.groups * parts), partial_sum_kernel<Element, Count::value>, shape, teams,
             parts, static_cast<const Element*>(x), partial);
    });
    launch(shape.device, {shape.groups * shape.batch / Count::value * kWarp, 2 * kWarp}, total_kernel<Count::value>,
           shape, parts, partial, scores);
  });
}

void group_sum_backward(const Groups& shape, const float* grad_scores, void* grad_x) {
  const int64_t parts = std::max<int64_t>(shape.size / kFewestRowsPerPart, 1);
  with_real_element(shape.storage, [&](auto element) {
    with_count(shape.batch, grad_x, nullptr, [&](auto count) {
      using Element = decltype(element);
      constexpr int kCount = decltype(count)::value;
      launch(shape.device, shape.groups * parts * shape.batch / kCount, spread_kernel<Element, kCount>, shape, parts,
             grad_scores, static_cast<Element*>(grad_x));
    });
  });
}

}  // namespace lgn
