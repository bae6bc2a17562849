// The inference engine: the exported C runtime at the widest vector word, with blocks of samples shared among threads.
#include <atomic>

#include "../backend.h"
#include "threads.h"

#if defined(__AVX512BW__)
#include <immintrin.h>
#define LGN_WORD_BITS 512
#elif defined(__AVX2__)
#define LGN_WORD_BITS 256
#else
#define LGN_WORD_BITS 128
#endif

namespace lgn {
namespace {

namespace narrow {
using lgn_index = uint16_t;
#include "../runtime/circuit.h"
#include "../runtime/byte_rows.h"
}  // namespace narrow

namespace wide {
using lgn_index = uint32_t;
#include "../runtime/circuit.h"
#include "../runtime/byte_rows.h"
}  // namespace wide

// The runtime's functions are found through the namespace of their arguments.
template <class Program, class Format>
void run(const Tensor& like, const Inference& job) {
  const Program program = {job.runs, size_t(job.run_count), static_cast<decltype(Program::operands)>(job.operands),
                           job.bias, size_t(job.classes)};
  const Format format = {size_t(job.columns), job.cuts, size_t(job.cut_count)};
  if (job.count == 1) {
    std::vector<uint8_t> slots(job.slots);
    lgn_load_one(&format, job.rows, slots.data());
    *job.winners = lgn_run_one(&program, slots.data(), job.votes);
    return;
  }
  const int64_t blocks = (job.count + LGN_WORD_BITS - 1) / LGN_WORD_BITS;
  const int64_t workers = std::min<int64_t>(blocks, torch::stable::get_num_threads());
  const Tensor workspace = allocate(like, {workers, job.slots, LGN_WORD_BITS / 32}, ScalarType::Int);
  std::atomic<int64_t> next_block{0};
  torch::stable::parallel_for(0, workers, 1, [&](int64_t worker, int64_t) {
    auto* slots = static_cast<wide::lgn_word*>(workspace.data_ptr()) + worker * job.slots;
    for (int64_t first; (first = next_block++ * LGN_WORD_BITS) < job.count;) {
      const int64_t samples = std::min<int64_t>(LGN_WORD_BITS, job.count - first);
      lgn_load_block(&format, job.rows + first * job.columns, samples, slots);
      lgn_run_block(&program, slots, samples, job.votes + first * job.classes, job.winners + first);
    }
  });
}

}  // namespace

void infer(const Tensor& like, const Inference& job) {
  if (job.narrow_operands)
    run<narrow::lgn_program, narrow::lgn_byte_rows>(like, job);
  else
    run<wide::lgn_program, wide::lgn_byte_rows>(like, job);
}

}  // namespace lgn
