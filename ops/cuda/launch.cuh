// Checked launches on torch's current stream. No kernel here synchronises with the host or adds floats atomically, so
// a step can be captured in a CUDA graph and gives the same sums on every run.
#pragma once

#include <cuda_runtime.h>
#include <torch/csrc/stable/accelerator.h>

#include "../backend.h"

namespace lgn {

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffffu;

// At least so many threads, in whole blocks.
struct Grid {
  int64_t threads;
  int block, shared_bytes;

  Grid(int64_t threads, int block = 256, int shared_bytes = 0)
      : threads(threads), block(block), shared_bytes(shared_bytes) {}
  int64_t blocks() const { return (threads + block - 1) / block; }
};

#ifdef __CUDACC__
inline void check_cuda(cudaError_t status) {
  if (status != cudaSuccess) cudaGetLastError();  // or torch's next launch would report it again
  STD_TORCH_CHECK(status == cudaSuccess, "a kernel did not launch: ", cudaGetErrorString(status));
}

inline int most_shared_bytes(int device) {
  int bytes = 0;
  check_cuda(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
  return bytes;
}

template <class... Parameters, class... Arguments>
void launch(int device, Grid grid, void (*kernel)(Parameters...), Arguments... arguments) {
  if (grid.threads == 0) return;
  STD_TORCH_CHECK(grid.blocks() <= INT32_MAX, "too many threads for one launch");
  const torch::stable::accelerator::DeviceGuard guard(device);
  void* stream = nullptr;
  TORCH_ERROR_CODE_CHECK(aoti_torch_get_current_cuda_stream(device, &stream));
  if (grid.shared_bytes)
    check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared_bytes(device)));
  cudaFuncAttributes compiled;
  check_cuda(cudaFuncGetAttributes(&compiled, kernel));
  cudaLaunchAttribute early = {};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {dim3(unsigned(grid.blocks())),     dim3(grid.block), size_t(grid.shared_bytes),
                                     static_cast<cudaStream_t>(stream), &early,           compiled.ptxVersion >= 90};
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...));
}

__device__ __forceinline__ uint32_t* shared_words() {
  extern __shared__ uint32_t words[];
  return words;
}
#else
using emulator::most_shared_bytes;
using emulator::shared_words;

template <class... Parameters, class... Arguments>
void launch(int, Grid grid, void (*kernel)(Parameters...), Arguments... arguments) {
  emulator::run(grid.blocks(), grid.block, grid.shared_bytes, [=] { kernel(arguments...); });
}
#endif

// Every kernel calls this before it touches memory, and gets its thread's number. From sm_90 on, a kernel is launched
// while the one before it still runs, and waits for it here.
__device__ __forceinline__ int64_t start_thread() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
  return int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ int lane_number() { return threadIdx.x % kWarp; }

// Replaces values by their sums over an aligned group of `size` lanes, a power of two. All of those must call it.
template <int Count>
__device__ __forceinline__ void sum_over_lanes(float* values, int size = kWarp) {
  const unsigned lanes = kWholeWarp >> (kWarp - size) << (lane_number() & -size);
  LGN_UNROLL
  for (int distance = kWarp / 2; distance; distance /= 2) {
    if (distance >= size) continue;
    LGN_UNROLL
    for (int k = 0; k < Count; ++k) values[k] += __shfl_xor_sync(lanes, values[k], distance);
  }
}

}  // namespace lgn
