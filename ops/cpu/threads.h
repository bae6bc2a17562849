// Loops on torch's thread pool.
#pragma once

#include <torch/csrc/stable/ops.h>

#include <algorithm>

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace lgn {

// Gradients fade into denormals, which x86 handles in slow microcode. The thread's mode is put back afterwards.
class FlushDenormals {
#if defined(__SSE2__)
  const unsigned before_ = _mm_getcsr();

 public:
  FlushDenormals() { _mm_setcsr(before_ | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(before_); }
#endif
};

bool threads_are_far_apart();

// Calls body(begin, end) on parts of [0, count). `cost` is about the floats that one item touches: a job too small
// to pay for waking a thread stays on this one.
template <class Body>
void in_parallel(int64_t count, int64_t cost, Body body) {
  torch::stable::parallel_for(0, count, std::max<int64_t>(1, 32768 / std::max<int64_t>(1, cost)),
                              [&](int64_t begin, int64_t end) {
                                [[maybe_unused]] const FlushDenormals guard;
                                body(begin, end);
                              });
}

}  // namespace lgn
