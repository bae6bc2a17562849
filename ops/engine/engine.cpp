// The CPU's inference engine: the runtime of the exported C at the widest vector word, with blocks of samples shared
// among threads. It is a plain shared library, so that inference needs no torch.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "../pool.h"
#include "levels.h"

#if defined(__AVX512BW__)
#include <immintrin.h>
#define LGN_WORD_BITS 512
#elif defined(__AVX2__)
#define LGN_WORD_BITS 256
#else
#define LGN_WORD_BITS 128
#endif

namespace {

#include "../runtime/codes.h"
#include "../runtime/target.h"
#include "../runtime/words.h"
#include "../runtime/byte_rows.h"

namespace narrow {
using lgn_index = uint16_t;
#include "../runtime/tables.h"
#include "../runtime/circuit.h"
}  // namespace narrow

namespace wide {
using lgn_index = uint32_t;
#include "../runtime/tables.h"
#include "../runtime/circuit.h"
}  // namespace wide

// An input bit that is 1 where a feature's byte lies from `low` to `high`.
struct Test {
  int32_t feature, low, high;
};

// As _Job in lgn_lightning/circuit/engine.py. The bits come from the cuts if there are any, and else from the tests.
struct Job {
  const uint32_t* runs;
  const void* operands;
  const int32_t* bias;
  const uint8_t* cuts;
  const Test* tests;
  int64_t run_count, operand_count, operand_bytes, sums, slots, features, cut_count, bits;
};

struct Rows {
  const uint8_t* bytes;
  int64_t count, row_stride, feature_stride;

  uint8_t at(int64_t row, int64_t feature) const { return bytes[row * row_stride + feature * feature_stride]; }
};

// Kept between calls unless it is large, because fresh memory costs a fault for every page.
class Workspace {
  static constexpr size_t kHugePage = 2 << 20, kMostKept = 64 << 20;
  void* memory_ = nullptr;
  size_t size_ = 0;

 public:
  ~Workspace() { free(memory_); }

  void* reserve(size_t size) {
    if (size <= size_) return memory_;
    free(memory_);
    size = (size + kHugePage - 1) / kHugePage * kHugePage;
    memory_ = aligned_alloc(kHugePage, size), size_ = memory_ ? size : 0;
#ifdef MADV_HUGEPAGE
    if (memory_) madvise(memory_, size, MADV_HUGEPAGE);
#endif
    return memory_;
  }

  void trim() {
    if (size_ > kMostKept) free(memory_), memory_ = nullptr, size_ = 0;
  }
};

void load_tests(const Job& job, const Rows& rows, int64_t first, int64_t samples, lgn_word* slots) {
  // A feature's bytes, with sample s at [s % 8][s / 8]. Each test is then eight comparisons.
  lgn_bytes octets[8] = {};
  for (int64_t index = 0, loaded = -1; index < job.bits; ++index) {
    const Test test = job.tests[index];
    if (test.feature != loaded) {
      loaded = test.feature;
      for (int64_t sample = 0; sample < samples; ++sample)
        reinterpret_cast<uint8_t*>(octets)[sample % 8 * LGN_WORD_BYTES + uint64_t(sample) / 8] =
            rows.at(first + sample, loaded);
    }
    lgn_bytes word = {};
    for (int bit = 0; bit < 8; ++bit)
      word |= lgn_bytes(octets[bit] - uint8_t(test.low) <= uint8_t(test.high - test.low)) & uint8_t(1 << bit);
    slots[index] = lgn_word(word);
  }
}

// The runtime's functions are found through the namespace of their arguments.
template <class Program>
bool run(const Job& job, const Rows& rows, uint32_t* winners, int64_t threads) {
  constexpr int64_t kOperandsPerThread = 50000;  // about the work that pays for waking one
  thread_local Workspace workspace;
  const Program program = {job.runs, size_t(job.run_count), static_cast<decltype(Program::operands)>(job.operands),
                           job.bias, size_t(job.sums)};
  const lgn_byte_rows format = {size_t(job.features), job.cuts, size_t(job.cut_count)};
  uint32_t* const votes = winners + rows.count;
  const int64_t blocks = (rows.count + LGN_WORD_BITS - 1) / LGN_WORD_BITS;
  const int64_t work = blocks * (job.operand_count + 16 * job.bits + 1024 * job.sums);
  const int64_t workers = std::clamp<int64_t>(std::min(blocks, work / kOperandsPerThread), 1, threads);
  void* const memory = workspace.reserve(job.slots * (rows.count == 1 ? 1 : workers * LGN_WORD_BYTES));
  if (!memory) return false;

  if (rows.count == 1) {
    uint8_t* const slots = static_cast<uint8_t*>(memory);
    lgn_load_one(&format, rows.bytes, slots);
    for (int64_t index = 0; !job.cut_count && index < job.bits; ++index) {
      const Test test = job.tests[index];
      slots[index] = uint8_t(rows.at(0, test.feature) - test.low) <= test.high - test.low;
    }
    *winners = lgn_run_one(&program, slots, votes);
    return true;
  }

  std::atomic<int64_t> next_block{0};
  const auto work_on_blocks = [&](int64_t worker) {
    lgn_word* const slots = static_cast<lgn_word*>(memory) + worker * job.slots;
    for (int64_t first; (first = next_block++ * LGN_WORD_BITS) < rows.count;) {
      const int64_t samples = std::min<int64_t>(LGN_WORD_BITS, rows.count - first);
      job.cut_count ? lgn_load_block(&format, rows.bytes + first * job.features, samples, slots)
                    : load_tests(job, rows, first, samples, slots);
      lgn_run_block(&program, slots, samples, votes + first * job.sums, winners + first);
    }
  };
  Pool::share(workers, work_on_blocks);
  workspace.trim();
  return true;
}

}  // namespace

// `results` gets the winners [count], then the votes [count][sums]. Returns 1 if there is no memory.
extern "C" __attribute__((visibility("default"))) int lgn_run(const void* described, const uint8_t* bytes,
                                                              uint32_t* results, int64_t count, int64_t row_stride,
                                                              int64_t feature_stride, int64_t threads) {
  const Job& job = *static_cast<const Job*>(described);
  const Rows rows = {bytes, count, row_stride, feature_stride};
  return !(job.operand_bytes == 2 ? run<narrow::lgn_program>(job, rows, results, threads)
                                  : run<wide::lgn_program>(job, rows, results, threads));
}

extern "C" __attribute__((visibility("default"))) void lgn_levels(const double* values, const double* thresholds,
                                                                  uint8_t* levels, int64_t count, int64_t size,
                                                                  int64_t missing, int64_t threads) {
  constexpr int64_t kPart = 1 << 15;
  std::atomic<int64_t> next{0};
  Pool::share(std::clamp<int64_t>(count / kPart, 1, threads), [&](int64_t) {
    for (int64_t first; (first = next++ * kPart) < count;)
      count_below(values + first, std::min(kPart, count - first), thresholds, size, missing, levels + first);
  });
}
