#include "adam.h"

#include "../backend.h"
#include "threads.h"

namespace lgn {

void adam_step(const Adam& adam, const std::vector<Trained>& all) {
  constexpr int64_t kStretch = 1024;
  for (const Trained& tensor : all) {
    in_parallel((tensor.size + kStretch - 1) / kStretch, 4 * kStretch, [&](int64_t begin, int64_t end) {
      const int64_t first = begin * kStretch;
      update_stretch({adam, tensor}, tensor, first, std::min(end * kStretch, tensor.size) - first, tensor.grad + first);
    });
  }
}

}  // namespace lgn
