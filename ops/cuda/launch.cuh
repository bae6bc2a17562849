// Checked launches on torch's current stream. No kernel here synchronises with the host or uses atomics, so a step
// can be captured in a CUDA graph and gives the same sums on every run.
#pragma once

#include <cuda_runtime.h>
#include <torch/csrc/stable/accelerator.h>

#include "../backend.h"

namespace lgn {

constexpr int kWarp = 32, kBlock = 256;

#ifndef LGN_EMULATED_LAUNCH
// Starts at least `threads` threads, in whole warps.
template <class... Parameters, class... Arguments>
void launch(int device, int64_t threads, void (*kernel)(Parameters...), Arguments... arguments) {
  if (threads == 0) return;
  const int64_t blocks = (threads + kBlock - 1) / kBlock;
  STD_TORCH_CHECK(blocks <= INT32_MAX, "too many threads for one launch");
  const torch::stable::accelerator::DeviceGuard guard(device);
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(device, &stream));
  kernel<<<unsigned(blocks), kBlock, 0, static_cast<cudaStream_t>(stream)>>>(arguments...);
  const cudaError_t status = cudaGetLastError();
  STD_TORCH_CHECK(status == cudaSuccess, "a kernel did not launch: ", cudaGetErrorString(status));
}
#endif

__device__ __forceinline__ int64_t thread_number() { return int64_t(blockIdx.x) * kBlock + threadIdx.x; }
__device__ __forceinline__ int lane_number() { return threadIdx.x % kWarp; }

// The sum over each aligned group of Width lanes, in all of them. The whole warp must call it.
template <int Width = kWarp>
__device__ __forceinline__ float warp_sum(float x) {
  LGN_UNROLL
  for (int distance = Width / 2; distance; distance /= 2) x += __shfl_xor_sync(0xffffffffu, x, distance);
  return x;
}

}  // namespace lgn
