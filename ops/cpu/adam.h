// Adam on a stretch of a tensor.
#pragma once

#include "../adam.h"
#include "simd.h"

namespace lgn {

// `grad` begins at the stretch, and may be anywhere.
LGN_INLINE void update_stretch(const AdamUpdate update, const Trained& tensor, int64_t first, int64_t count,
                               const float* grad) {
  float *const values = tensor.value + first, *const means = tensor.mean + first,
               *const squares = tensor.square + first;
  const auto at = [&](auto lanes, int64_t i) __attribute__((always_inline)) {
    using V = decltype(lanes);
    V value = load<V>(values, i), mean = load<V>(means, i), square = load<V>(squares, i);
    update(load<V>(grad, i), value, mean, square);
    write(values, i, value), write(means, i, mean), write(squares, i, square);
  };
  const int64_t whole = count & -kLanes;
  for (int64_t i = 0; i < whole; i += kLanes) at(Floats{}, i);
  for (int64_t i = whole; i < count; ++i) at(float{}, i);
}

}  // namespace lgn
