// AdamW on several tensors in one launch. Torch's fused version gives each block 65,536 values, which leaves most of
// a GPU idle on these networks.
#include <algorithm>

#include "samples.cuh"

namespace lgn {
namespace {

constexpr int kMostTensors = 16, kCount = 4, kAdamBlock = 256;

struct Tensors {
  Trained items[kMostTensors];
  uint32_t first_blocks[kMostTensors];
};

// `correction` is 1 - beta ** step, from the logarithm of beta.
__device__ __forceinline__ float correction(float log_beta, float step) { return -expm1f(step * log_beta); }

template <int Count>
__device__ __forceinline__ void update(const Adam& adam, const Trained& tensor, int64_t at) {
  const Samples<Count> grad(tensor.grad, at);
  Samples<Count> value(tensor.value, at), mean(tensor.mean, at), square(tensor.square, at);
  const float rate = *adam.rate, pace = rate / correction(adam.log_beta1, *tensor.step);
  const float scale = 1 / sqrtf(correction(adam.log_beta2, *tensor.step));
  LGN_UNROLL
  for (int i = 0; i < Count; ++i) {
    mean.values[i] += adam.mean_share * (grad.values[i] - mean.values[i]);
    square.values[i] += adam.square_share * (grad.values[i] * grad.values[i] - square.values[i]);
    value.values[i] -= rate * adam.weight_decay * value.values[i];
    value.values[i] -= pace * mean.values[i] / (sqrtf(square.values[i]) * scale + adam.epsilon);
  }
  value.store(tensor.value, at), mean.store(tensor.mean, at), square.store(tensor.square, at);
}

__global__ void adam_kernel(const Adam adam, const Tensors tensors) {
  const int64_t thread = start_thread();
  int index = 0;
  LGN_UNROLL
  for (int later = 1; later < kMostTensors; ++later) index += blockIdx.x >= tensors.first_blocks[later];
  const Trained tensor = tensors.items[index];
  const int64_t at = (thread - int64_t(tensors.first_blocks[index]) * kAdamBlock) * kCount;
  const uintptr_t addresses =
      uintptr_t(tensor.value) | uintptr_t(tensor.grad) | uintptr_t(tensor.mean) | uintptr_t(tensor.square);
  if (at + kCount <= tensor.size && addresses % sizeof(Bundle<float, kCount>) == 0)
    return update<kCount>(adam, tensor, at);
#pragma unroll 1
  for (int64_t one = at; one < at + kCount && one < tensor.size; ++one) update<1>(adam, tensor, one);
}

}  // namespace

void adam_step(const Adam& adam, const std::vector<Trained>& all) {
  for (size_t first = 0; first < all.size(); first += kMostTensors) {
    Tensors tensors = {};
    int64_t blocks = 0;
    for (int index = 0; index < kMostTensors; ++index) {
      if (first + index < all.size()) tensors.items[index] = all[first + index];
      tensors.first_blocks[index] = uint32_t(blocks);
      blocks += Grid(tensors.items[index].size, kAdamBlock * kCount).blocks();
    }
    launch(adam.device, {blocks * kAdamBlock, kAdamBlock}, adam_kernel, adam, tensors);
  }
}

}  // namespace lgn
