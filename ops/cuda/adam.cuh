// Adam on the values that a thread moves in one access.
#pragma once

#include "samples.cuh"

namespace lgn {

template <int Count>
__device__ __forceinline__ void update_values(const AdamUpdate& update, const Trained& tensor, int64_t at,
                                              const float* grad) {
  Samples<Count> value(tensor.value, at), mean(tensor.mean, at), square(tensor.square, at);
  LGN_UNROLL
  for (int i = 0; i < Count; ++i) update(grad[i], value.values[i], mean.values[i], square.values[i]);
  value.store(tensor.value, at), mean.store(tensor.mean, at), square.store(tensor.square, at);
}

}  // namespace lgn
