// Stands in for CUDA's header, so that tests can run the kernels' logic on a CPU. It says nothing about their speed,
// nor about streams and graphs.
//
// The lanes of a warp are coroutines that meet at each shuffle. Warps run last to first, so a kernel that relies on
// their order gives wrong results.
#pragma once

#include <ucontext.h>

#include <cstdint>
#include <cstdlib>
#include <functional>

#define LGN_EMULATED_LAUNCH
#define __global__
#define __device__
#define __forceinline__ inline

inline struct { unsigned x; } blockIdx, threadIdx;

namespace emulator {

inline ucontext_t scheduler, lanes[32];
inline char stacks[32][64 << 10];
inline float offered[32], exchanged[32];
inline int finished;
inline std::function<void()> body;

inline const float* exchange(float value) {
  offered[threadIdx.x % 32] = value;
  swapcontext(&lanes[threadIdx.x % 32], &scheduler);
  return exchanged;
}

inline void run_warp(int64_t warp) {
  static ucontext_t blank = [] {
    ucontext_t context;
    getcontext(&context);
    return context;
  }();
  for (int lane = 0; lane < 32; ++lane) {
    lanes[lane] = blank;
    lanes[lane].uc_stack = {stacks[lane], 0, sizeof stacks[lane]};
    lanes[lane].uc_link = &scheduler;
    makecontext(
        &lanes[lane], [] { body(), ++finished; }, 0);
  }
  for (finished = 0; finished < 32;) {
    for (int lane = 0; lane < 32; ++lane) {
      blockIdx.x = warp / 8, threadIdx.x = warp % 8 * 32 + lane;
      swapcontext(&scheduler, &lanes[lane]);
    }
    if (finished % 32) abort();  // some lanes wait at a shuffle that others have skipped
    for (int lane = 0; lane < 32; ++lane) exchanged[lane] = offered[lane];
  }
}

}  // namespace emulator

inline float __shfl_xor_sync(unsigned, float value, int distance) {
  return emulator::exchange(value)[threadIdx.x % 32 ^ distance];
}

inline uint32_t __ballot_sync(unsigned, bool value) {
  const float* votes = emulator::exchange(value);
  uint32_t word = 0;
  for (int lane = 0; lane < 32; ++lane) word |= uint32_t(votes[lane]) << lane;
  return word;
}

namespace lgn {

template <class... Parameters, class... Arguments>
void launch(int, int64_t threads, void (*kernel)(Parameters...), Arguments... arguments) {
  emulator::body = [=] { kernel(arguments...); };
  for (int64_t warp = (threads + 255) / 256 * 8; warp--;) emulator::run_warp(warp);
}

}  // namespace lgn
