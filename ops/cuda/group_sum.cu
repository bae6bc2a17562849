// Sums of contiguous groups of rows. Ten groups would leave most of a GPU idle, so each is summed in parts first.
#include <algorithm>

#include "samples.cuh"

namespace lgn {
namespace {

constexpr int64_t kMostParts = 128, kFewestRowsPerPart = 16;

// partial is [groups, parts, batch]
template <class Element>
__global__ void partial_sum_kernel(const Groups shape, int64_t parts, const Element* __restrict__ x,
                                   float* __restrict__ partial) {
  const int64_t number = thread_number(), sample = number % shape.batch, part = number / shape.batch % parts;
  const int64_t group = number / shape.batch / parts, length = row_length<Element>(shape.batch);
  if (group >= shape.groups) return;
  float sum = 0;
  for (int64_t row = part; row < shape.size; row += parts) sum += read(x + (group * shape.size + row) * length, sample);
  partial[number] = sum;
}

__global__ void total_kernel(const Groups shape, int64_t parts, const float* __restrict__ partial,
                             float* __restrict__ scores) {
  const int64_t sample = thread_number() % shape.batch, group = thread_number() / shape.batch;
  if (group >= shape.groups) return;
  float sum = 0;
  for (int64_t part = 0; part < parts; ++part) sum += partial[(group * parts + part) * shape.batch + sample];
  scores[sample * shape.groups + group] = sum * shape.scale;
}

// A thread reads its samples' gradients once, and writes them to every row of its part.
template <class Element, int Count>
__global__ void spread_kernel(const Groups shape, int64_t parts, const float* __restrict__ grad_scores,
                              Element* __restrict__ grad_x) {
  const int64_t number = thread_number() * Count, at = number % shape.batch, part = number / shape.batch % parts;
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
  const int64_t parts = std::clamp<int64_t>(shape.size / kFewestRowsPerPart, 1, kMostParts);
  const Tensor buffer = allocate(like, {shape.groups, parts, shape.batch}, ScalarType::Float);
  float* partial = static_cast<float*>(buffer.data_ptr());
  with_element(shape.storage, [&](auto element) {
    using Element = decltype(element);
    launch(shape.device, buffer.numel(), partial_sum_kernel<Element>, shape, parts, static_cast<const Element*>(x),
           partial);
  });
  launch(shape.device, shape.groups * shape.batch, total_kernel, shape, parts, partial, scores);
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
