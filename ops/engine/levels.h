// From numbers to the bytes of a table's encoding.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>

// For each value, the thresholds below it, of at most 255, or `missing` for a NaN.
inline void count_below(const double* values, int64_t count, const double* thresholds, int64_t size, uint8_t missing,
                        uint8_t* levels) {
  constexpr int64_t kAtOnce = 8;  // binary searches without branches, side by side, so that their loads overlap
  double padded[256];
  std::fill(std::copy_n(thresholds, size, padded), padded + 256, INFINITY);
  int64_t first_step = 1;
  while (2 * first_step <= size) first_step *= 2;
  for (int64_t first = 0; first < count; first += kAtOnce) {
    const int64_t lanes = std::min(kAtOnce, count - first);
    double own[kAtOnce] = {};
    int64_t below[kAtOnce] = {};
    lanes == kAtOnce ? std::copy_n(values + first, kAtOnce, own) : std::copy_n(values + first, lanes, own);
    for (int64_t step = first_step; step; step /= 2)
#pragma GCC unroll 8
      for (int64_t lane = 0; lane < kAtOnce; ++lane)
        below[lane] += -int64_t(padded[below[lane] + step - 1] < own[lane]) & step;
    for (int64_t lane = 0; lane < lanes; ++lane) levels[first + lane] = std::isnan(own[lane]) ? missing : below[lane];
  }
}
