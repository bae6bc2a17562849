// Sums of contiguous groups of rows.
#include <vector>

#include "../backend.h"
#include "simd.h"
#include "threads.h"

namespace lgn {

void group_sum(const Tensor&, const Groups& shape, const void* x, float* scores) {
  with_element(shape.storage, [&](auto element) {
    with_lanes(shape.batch, [&](auto lanes) {
      using V = decltype(lanes);
      using Element = decltype(element);
      const int64_t length = row_length<Element>(shape.batch);
      in_parallel(shape.groups, shape.size * shape.batch, [&](int64_t begin, int64_t end) {
        std::vector<V> sums(shape.batch / Lanes<V>::count + 1);
        std::vector<float> totals(shape.batch);
        for (int64_t group = begin; group < end; ++group) {
          const Element* row = static_cast<const Element*>(x) + group * shape.size * length;
          for (int64_t i = 0; i < shape.size; ++i, row += length)
            along_row<V>(shape.batch, [&](int64_t at, int64_t k, auto) { sums[k] += load<V>(row, at); });
          along_row<V>(shape.batch, [&](int64_t at, int64_t k, auto) {
            write(totals.data(), at, std::exchange(sums[k], V{}) * shape.scale);
          });
          for (int64_t sample = 0; sample < shape.batch; ++sample)
            scores[sample * shape.groups + group] = totals[sample];
        }
      });
    });
  });
}

void group_sum_backward(const Groups& shape, const float* grad_scores, void* grad_x) {
  with_real_element(shape.storage, [&](auto element) {
    using Element = decltype(element);
    in_parallel(shape.groups * shape.size, shape.batch, [&](int64_t begin, int64_t end) {
      std::vector<Element> pattern(row_length<Element>(shape.batch));
      for (int64_t row = begin; row < end; ++row) {
        if (row == begin || row % shape.size == 0) {
          for (int64_t sample = 0; sample < shape.batch; ++sample)
            write(pattern.data(), sample, grad_scores[sample * shape.groups + row / shape.size] * shape.scale);
        }
        memcpy(static_cast<Element*>(grad_x) + row * pattern.size(), pattern.data(), pattern.size() * sizeof(Element));
      }
    });
  });
}

}  // namespace lgn
