// A lookup table on values from 0 to 1: the mean of its entries, if each input is 1 with that probability. The first
// input chooses between the two halves of the entries.
#pragma once

#include "lanes.h"

namespace lgn {

constexpr int kMostFanIn = 6;

template <int FanIn, class V>
LGN_INLINE V table_value(const float* entries, const V* x) {
  if constexpr (FanIn == 1) {
    return entries[0] + x[0] * (entries[1] - entries[0]);
  } else {
    const V low = table_value<FanIn - 1>(entries, x + 1);
    return low + x[0] * (table_value<FanIn - 1>(entries + (1 << (FanIn - 1)), x + 1) - low);
  }
}

// Returns the value too. Adds to the gradients of the inputs and of the entries.
template <int FanIn, class V>
LGN_INLINE V table_backward(const float* entries, const V* x, V grad, V* grad_x, V* grad_entries) {
  const V grad_high = grad * x[0];
  V low, rise;
  if constexpr (FanIn == 1) {
    grad_entries[0] += grad - grad_high, grad_entries[1] += grad_high;
    low = splat<V>(entries[0]), rise = splat<V>(entries[1] - entries[0]);
  } else {
    constexpr int kHalf = 1 << (FanIn - 1);
    low = table_backward<FanIn - 1>(entries, x + 1, grad - grad_high, grad_x + 1, grad_entries);
    rise = table_backward<FanIn - 1>(entries + kHalf, x + 1, grad_high, grad_x + 1, grad_entries + kHalf) - low;
  }
  grad_x[0] += grad * rise;
  return low + x[0] * rise;
}

}  // namespace lgn
