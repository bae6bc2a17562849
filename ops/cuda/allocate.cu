// Torch's CUDA allocator already pools, and knows about streams and graphs.
#include <torch/csrc/stable/ops.h>

#include <vector>

#include "../backend.h"

namespace lgn {

Tensor allocate(const Tensor& like, std::initializer_list<int64_t> sizes, ScalarType type) {
  return torch::stable::new_empty(like, std::vector<int64_t>(sizes), type);
}

}  // namespace lgn
