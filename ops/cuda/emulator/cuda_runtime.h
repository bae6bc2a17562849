// Stands in for CUDA's header, so that tests can run the kernels' logic on a CPU. It says nothing about their speed,
// nor about streams and graphs.
//
// The threads of a block are coroutines. A warp's lanes meet at each shuffle, and the warps at each barrier. Blocks and
// warps run last to first, so a kernel that relies on their order gives wrong results.
#pragma once

#include <ucontext.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

inline struct {
  unsigned x;
} blockIdx, blockDim, threadIdx;

namespace emulator {

enum State { kReady, kShuffling, kAtBarrier, kFinished };
constexpr int kMostThreads = 1024;

inline ucontext_t scheduler, threads[kMostThreads];
inline char stacks[kMostThreads][64 << 10];
inline State states[kMostThreads];
inline uint32_t offered[32], exchanged[32], present;
inline std::vector<uint32_t> shared;
inline std::function<void()> body;

// Little, so that small tests reach the code for circuits that do not fit.
inline int most_shared_bytes(int) { return 2048; }
inline uint32_t* shared_words() { return shared.data(); }

inline void pause(State state) {
  states[threadIdx.x] = state;
  swapcontext(&threads[threadIdx.x], &scheduler);
}

inline const uint32_t* exchange(unsigned lanes, uint32_t value) {
  offered[threadIdx.x % 32] = value;
  pause(kShuffling);
  if (lanes & ~present) abort();  // some of these lanes have skipped the shuffle
  return exchanged;
}

// Until each lane has finished or waits at a barrier. Returns whether any waits.
inline bool run_warp(int first) {
  bool waits = false;
  for (uint32_t going = ~0u; going;) {
    uint32_t shuffling = 0;
    for (int lane = 0; lane < 32; ++lane) {
      threadIdx.x = first + lane;
      if (!(going >> lane & 1) || states[threadIdx.x] == kFinished) continue;
      swapcontext(&scheduler, &threads[threadIdx.x]);
      shuffling |= uint32_t(states[first + lane] == kShuffling) << lane;
      waits |= states[first + lane] == kAtBarrier;
    }
    going = present = shuffling;
    memcpy(exchanged, offered, sizeof offered);
  }
  return waits;
}

inline void run(int64_t blocks, int block, int shared_bytes, std::function<void()> kernel) {
  ucontext_t blank;
  getcontext(&blank);
  body = kernel, blockDim.x = block;
  while (blocks--) {
    blockIdx.x = blocks;
    shared.assign(shared_bytes / 4, 0x5a5a5a5a);
    for (int thread = 0; thread < block; ++thread) {
      threads[thread] = blank, states[thread] = kReady;
      threads[thread].uc_stack = {stacks[thread], 0, sizeof stacks[thread]};
      threads[thread].uc_link = &scheduler;
      makecontext(&threads[thread], [] { body(), states[threadIdx.x] = kFinished; }, 0);
    }
    for (bool waits = true; waits;) {
      waits = false;
      for (int first = block - 32; first >= 0; first -= 32) waits |= run_warp(first);
    }
  }
}

}  // namespace emulator

template <class T>
T __shfl_xor_sync(unsigned lanes, T value, int distance) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  memcpy(&value, emulator::exchange(lanes, bits) + (threadIdx.x % 32 ^ distance), sizeof bits);
  return value;
}

inline uint32_t __ballot_sync(unsigned lanes, bool value) {
  const uint32_t* votes = emulator::exchange(lanes, value);
  uint32_t word = 0;
  for (int lane = 0; lane < 32; ++lane) word |= votes[lane] << lane;
  return word;
}

inline void __syncthreads() { emulator::pause(emulator::kAtBarrier); }
inline int __popc(uint32_t word) { return __builtin_popcount(word); }
inline void atomicAdd(int32_t* sum, int32_t value) { *sum += value; }
