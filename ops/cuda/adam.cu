// AdamW on several tensors in one launch. Torch's fused version gives each block 65,536 values, which leaves most of
// a GPU idle on these networks.
#include <algorithm>

#include "adam.cuh"

namespace lgn {
namespace {

constexpr int kMostTensors = 16, kCount = 4, kAdamBlock = 256;

struct Launched {
  Trained items[kMostTensors];
  uint32_t first_blocks[kMostTensors];
};

__global__ void adam_kernel(const Adam adam, const Launched tensors) {
  const int64_t thread = start_thread();
  int index = 0;
  LGN_UNROLL
  for (int later = 1; later < kMostTensors; ++later) index += blockIdx.x >= tensors.first_blocks[later];
  const Trained tensor = tensors.items[index];
  const int64_t at = (thread - int64_t(tensors.first_blocks[index]) * kAdamBlock) * kCount;
  const AdamUpdate update(adam, tensor);
  const uintptr_t addresses =
      uintptr_t(tensor.value) | uintptr_t(tensor.grad) | uintptr_t(tensor.mean) | uintptr_t(tensor.square);
  if (at + kCount <= tensor.size && addresses % sizeof(Bundle<float, kCount>) == 0)
    return update_values<kCount>(update, tensor, at, Samples<kCount>(tensor.grad, at).values);
#pragma unroll 1
  for (int64_t one = at; one < at + kCount && one < tensor.size; ++one)
    update_values<1>(update, tensor, one, tensor.grad + one);
}

}  // namespace

void adam_step(const Adam& adam, const std::vector<Trained>& all) {
  for (size_t first = 0; first < all.size(); first += kMostTensors) {
    Launched tensors = {};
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
