// Large CPU tensors come from a pool. The C library would map fresh pages for each, and a training step would spend
// most of its time in page faults.
#include <pthread.h>
#include <sys/mman.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "../backend.h"

namespace lgn {
namespace {

constexpr size_t kSmallestPooled = 32 << 10, kHugePage = 2 << 20;

class Pool {
 public:
  Pool() {
    // A DataLoader forks while another thread may hold the lock.
    pthread_atfork([] { get().mutex_.lock(); }, [] { get().mutex_.unlock(); }, [] { get().mutex_.unlock(); });
  }

  // Never destroyed: tensors may outlive static destructors.
  static Pool& get() {
    static Pool* pool = new Pool;
    return *pool;
  }

  void* take(size_t bytes) {
    const std::lock_guard<std::mutex> lock(mutex_);
    // The newest block is the likeliest to be in cache.
    const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](Block block) { return block.bytes == bytes; });
    void* memory = nullptr;
    if (found != idle_.rend()) {
      memory = found->memory;
      idle_.erase(std::next(found).base());
      idle_bytes_ -= bytes;
    } else {
      // Sizes that are no longer asked for must not pile up: hold at most half as much again as was ever in use.
      const size_t peak = std::max(peak_bytes_, used_bytes_ + bytes);
      shrink_to(peak + peak / 2 - used_bytes_ - bytes);
      STD_TORCH_CHECK(posix_memalign(&memory, bytes < kHugePage ? 4096 : kHugePage, bytes) == 0,
                      "out of memory: could not allocate ", bytes, " bytes");
#ifdef MADV_HUGEPAGE
      if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);  // rows are read in random order
#endif
    }
    peak_bytes_ = std::max(peak_bytes_, used_bytes_ += bytes);
    return memory;
  }

  void give_back(void* memory, size_t bytes) {
    const std::lock_guard<std::mutex> lock(mutex_);
    idle_.push_back({memory, bytes});
    idle_bytes_ += bytes, used_bytes_ -= bytes;
  }

  void release() {
    const std::lock_guard<std::mutex> lock(mutex_);
    shrink_to(0);
    peak_bytes_ = used_bytes_;
  }

 private:
  struct Block {
    void* memory;
    size_t bytes;
  };

  void shrink_to(size_t limit) {
    auto block = idle_.begin();
    for (; idle_bytes_ > limit; ++block) free(block->memory), idle_bytes_ -= block->bytes;
    idle_.erase(idle_.begin(), block);
  }

  std::mutex mutex_;
  std::vector<Block> idle_;  // oldest first
  size_t idle_bytes_ = 0, used_bytes_ = 0, peak_bytes_ = 0;
};

void release_memory() { Pool::get().release(); }

}  // namespace

Tensor allocate(const Tensor& like, std::initializer_list<int64_t> sizes, ScalarType type) {
  const std::vector<int64_t> shape(sizes);
  std::vector<int64_t> strides(shape.size());
  size_t elements = 1;
  for (size_t dim = shape.size(); dim--;) {
    strides[dim] = elements;
    STD_TORCH_CHECK(!__builtin_mul_overflow(elements, shape[dim], &elements) && elements >> 60 == 0, "too large");
  }
  size_t bytes = elements * (type == ScalarType::Byte ? 1 : type == ScalarType::BFloat16 ? 2 : 4);
  if (bytes < kSmallestPooled) return torch::stable::new_empty(like, shape, type);
  if (bytes >= kHugePage) bytes = (bytes + kHugePage - 1) / kHugePage * kHugePage;
  return torch::stable::from_blob(Pool::get().take(bytes), shape, strides, like.device(), type,
                                  [bytes](void* memory) { Pool::get().give_back(memory, bytes); });
}

STABLE_TORCH_LIBRARY_FRAGMENT(lgn_cpu, m) { m.def("release_memory() -> ()"); }
STABLE_TORCH_LIBRARY_IMPL(lgn_cpu, CompositeExplicitAutograd, m) {
  m.impl("release_memory", TORCH_BOX(&release_memory));
}

}  // namespace lgn
