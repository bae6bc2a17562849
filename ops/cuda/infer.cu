// Bit-sliced inference of a circuit's tasks (lgn_lightning/circuit/tasks.py). A word holds one wire of 32 samples.
//
// If one word of every slot fits in a block's shared memory, a block runs the whole circuit on it, and a warp's lanes
// take different instructions. Otherwise the slots lie in device memory, each depth is a launch, and the lanes take
// the 32 words of a tile.
#include <torch/csrc/stable/ops.h>

#include <algorithm>
#include <utility>

#include "../runtime/codes.h"
#include "samples.cuh"

namespace lgn {
namespace {

constexpr int64_t kWorkspaceBytes = 1 << 30;
constexpr int kMostThreads = 1024, kTasksPerWarp = 2;
constexpr int kAtOnce = 4, kPlanes = 8;

// Lane i gets bit i of every lane's word.
__device__ __forceinline__ uint32_t transposed(uint32_t word) {
  uint32_t low = 0xffff;
  LGN_UNROLL
  for (int distance = 16; distance; distance /= 2, low ^= low << distance) {
    const uint32_t other = __shfl_xor_sync(kWholeWarp, word, distance);
    word = lane_number() & distance ? (word & ~low) | (other >> distance & low)
                                    : (word & low) | (other << distance & ~low);
  }
  return word;
}

// One thread's count of votes for each of 32 samples, in bit planes. `totals` is [sum][bit][Words].
template <int Words>
struct Tally {
  int32_t* totals;
  int32_t sum = 0, power = 0, counted = 0;
  uint32_t planes[kPlanes] = {};

  __device__ __forceinline__ void add(const Task& task, const uint32_t* votes) {
    if (task.sum != sum || task.power != power || counted + kAtOnce >= 1 << kPlanes) flush();
    sum = task.sum, power = task.power, counted += kAtOnce;
    const uint32_t first = carry(planes[0], votes[0], votes[1]), second = carry(planes[0], votes[2], votes[3]);
    uint32_t rest = carry(planes[1], first, second);
    LGN_UNROLL
    for (int plane = 2; plane < kPlanes; ++plane) rest = carry(planes[plane], rest, 0);
  }

  __device__ __forceinline__ void flush() {
    if (!counted) return;
    if constexpr (Words == 1) {
      int32_t total = 0;
      LGN_UNROLL
      for (int plane = 0; plane < kPlanes; ++plane) {
        if (counted >> plane) total += __popc(transposed(planes[plane])) << plane;
      }
      atomicAdd(totals + sum * kWarp + lane_number(), total << power);
    } else {
#pragma unroll 1
      for (int bit = 0; bit < 32; ++bit) {
        int32_t total = 0;
        LGN_UNROLL
        for (int plane = 0; plane < kPlanes; ++plane) total += (planes[plane] >> bit & 1) << plane;
        atomicAdd(totals + (int64_t(sum) * 32 + bit) * Words + lane_number(), total << power);
      }
    }
    LGN_UNROLL
    for (int plane = 0; plane < kPlanes; ++plane) planes[plane] = 0;
    counted = 0;
  }

  // A full adder. It leaves the sum in `plane`.
  static __device__ __forceinline__ uint32_t carry(uint32_t& plane, uint32_t a, uint32_t b) {
    const uint32_t majority = (plane & a) | (plane & b) | (a & b);
    plane ^= a ^ b;
    return majority;
  }
};

// The entries from `first` on that the inputs below Inputs choose among.
template <int Inputs, class Index>
__device__ __forceinline__ uint32_t look_up(const uint32_t* inputs, const Index* pieces, int first) {
  if constexpr (Inputs == 0) {
    return uint32_t(int32_t(uint32_t(pieces[first / 16]) << (31 - first % 16)) >> 31);
  } else {
    const uint32_t low = look_up<Inputs - 1>(inputs, pieces, first),
                   high = look_up<Inputs - 1>(inputs, pieces, first + (1 << (Inputs - 1)));
    return low ^ ((low ^ high) & inputs[Inputs - 1]);
  }
}

// Runs instructions for one word. They are the thread's alone if Words is 32, and shared among the lanes if it is 1.
template <class Index, int Words>
struct Runner {
  using Operands = Bundle<Index, 4>;
  static constexpr int kStep = kWarp / Words;
  using Offset = std::conditional_t<Words == 1, uint32_t, int64_t>;

  const Operands* operands;
  uint32_t* slots;
  Tally<Words> tally;

  __device__ __forceinline__ uint32_t& slot(Index index) const { return slots[Offset(index) * Words]; }

  __device__ __forceinline__ void run(const Task* tasks, int32_t begin, int32_t end) {
    if (begin >= end) return;
    for (Task next = tasks[begin]; begin < end;) {
      const Task task = next;
      if (++begin < end) next = tasks[begin];
#pragma unroll 1
      for (int start = 0; start < task.count; start += kAtOnce * kStep) run_some(task, start + lane_number() % kStep);
    }
  }

  __device__ __forceinline__ void run_some(const Task& task, int first) {
    uint32_t values[kAtOnce];
    Index results[kAtOnce];
    task.code < LGN_TABLE ? gates(task, first, values, results) : tables(task, first, values, results);
    LGN_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      const bool exists = first + i * kStep < task.count;
      if (task.sum < 0 && exists) slot(results[i]) = values[i];
      values[i] = exists ? values[i] ^ -uint32_t(task.inverted) : 0;
    }
    if (task.sum >= 0) tally.add(task, values);
  }

  // Past its end, a task repeats its last instruction.
  static __device__ __forceinline__ int within(const Task& task, int index) {
    return index < task.count ? index : task.count - 1;
  }

  __device__ __forceinline__ void gates(const Task& task, int first, uint32_t* values, Index* results) const {
    Operands at[kAtOnce];
    uint32_t b[kAtOnce] = {}, c[kAtOnce] = {};
    LGN_UNROLL
    for (int i = 0; i < kAtOnce; ++i) at[i] = operands[task.first + within(task, first + i * kStep)];
    LGN_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      values[i] = slot(at[i].items[0]), results[i] = at[i].items[3];
      if (task.code != LGN_COUNT) b[i] = slot(at[i].items[1]);
      if (task.code != LGN_COUNT && LGN_GATE_INPUTS(task.code) == 3) c[i] = slot(at[i].items[2]);
    }
    if (task.code != LGN_COUNT) combine<0, LGN_COUNT>(task.code, values, b, c);
  }

  // Finds the code between Low and High by halving, so that each gate is one instruction.
  template <int Low, int High>
  static __device__ __forceinline__ void combine(int code, uint32_t* a, const uint32_t* b, const uint32_t* c) {
    if constexpr (Low + 1 < High) {
      constexpr int kMiddle = (Low + High) / 2;
      code < kMiddle ? combine<Low, kMiddle>(code, a, b, c) : combine<kMiddle, High>(code, a, b, c);
    } else {
      LGN_UNROLL
      for (int i = 0; i < kAtOnce; ++i) a[i] = LGN_OUTER(uint32_t, Low, LGN_INNER(uint32_t, Low, a[i], b[i]), c[i]);
    }
  }

  template <int Inputs = 6>
  __device__ __forceinline__ void tables(const Task& task, int first, uint32_t* values, Index* results) const {
    if constexpr (Inputs > 3) {
      if (LGN_TABLE_INPUTS(task.code) < Inputs) return tables<Inputs - 1>(task, first, values, results);
    }
    LGN_UNROLL
    for (int i = 0; i < kAtOnce; ++i) {
      values[i] = results[i] = 0;
      if (first + i * kStep >= task.count) continue;
      const Operands* at = operands + task.first + 3 * (first + i * kStep);
      const Operands low = at[0], high = at[1], pieces = at[2];
      uint32_t inputs[Inputs];
      LGN_UNROLL
      for (int k = 0; k < Inputs; ++k) inputs[k] = slot(k < 4 ? low.items[k % 4] : high.items[k % 4]);
      values[i] = look_up<Inputs>(inputs, pieces.items, 0), results[i] = high.items[3];
    }
  }
};

// A block fills one word of the input slots. Neighbouring threads read neighbouring columns.
template <int Words>
__device__ __forceinline__ void slice(const Inference& job, int64_t word, uint32_t* slots) {
  const int64_t left = job.count - 32 * word;
  const uint8_t* rows = job.rows + 32 * word * job.columns;
  for (int64_t index = threadIdx.x; index < job.test_count; index += blockDim.x) {
    const Test test = job.tests[index];
    const auto passes = [&](int bit) {
      return uint32_t(uint32_t(rows[bit * job.columns + test.column] - test.low) <= uint32_t(test.span)) << bit;
    };
    uint32_t bits = 0;
    if (left >= 32) {
#pragma unroll 16
      for (int bit = 0; bit < 32; ++bit) bits |= passes(bit);
    } else {
#pragma unroll 1
      for (int bit = 0; bit < left; ++bit) bits |= passes(bit);
    }
    slots[int64_t(test.slot) * Words] = bits;
  }
}

template <class Index>
__global__ __launch_bounds__(kMostThreads) void circuit_kernel(const Inference job, int32_t* totals) {
  start_thread();
  const int warp = threadIdx.x / kWarp, warps = blockDim.x / kWarp;
  Runner<Index, 1> runner = {
      static_cast<const Bundle<Index, 4>*>(job.operands), shared_words(), {totals + blockIdx.x * job.sums * 32}};
  slice<1>(job, blockIdx.x, runner.slots);
  for (int depth = 0; depth < job.depths; ++depth) {
    const int32_t begin = job.starts[depth], count = job.starts[depth + 1] - begin;
    const float share = float(count) / warps;
    __syncthreads();
    runner.run(job.tasks, begin + int(share * warp),
               warp + 1 < warps ? begin + int(share * (warp + 1)) : begin + count);
  }
  runner.tally.flush();
}

// The slots are [tile][slot][word].
__global__ void slice_kernel(const Inference job, int64_t first_tile, uint32_t* slots) {
  start_thread();
  slice<kWarp>(job, first_tile * kWarp + blockIdx.x,
               slots + blockIdx.x / kWarp * job.slots * kWarp + blockIdx.x % kWarp);
}

// Warps go tile by tile, so that the cache holds what they read.
template <class Index>
__global__ void depth_kernel(const Inference job, int32_t begin, int32_t end, int64_t tiles, uint32_t* slots,
                             int32_t* totals) {
  const int64_t warp = start_thread() / kWarp, warps = (end - begin + kTasksPerWarp - 1) / kTasksPerWarp;
  const int64_t tile = warp / warps;
  if (tile >= tiles) return;
  Runner<Index, kWarp> runner = {static_cast<const Bundle<Index, 4>*>(job.operands),
                                 slots + tile * job.slots * kWarp + lane_number(),
                                 {totals + tile * job.sums * 32 * kWarp}};
  begin += int32_t(warp % warps) * kTasksPerWarp;
  runner.run(job.tasks, begin, begin + kTasksPerWarp < end ? begin + kTasksPerWarp : end);
  runner.tally.flush();
}

__global__ void decide_kernel(const Inference job, int words, const int32_t* totals) {
  const int64_t sample = start_thread(), word = sample / 32;
  if (sample >= job.count) return;
  int32_t most = 0, winner = 0;
  for (int32_t sum = 0; sum < job.sums; ++sum) {
    const int32_t votes =
        job.bias[sum] + totals[((word / words * job.sums + sum) * 32 + sample % 32) * words + word % words];
    job.votes[sample * job.sums + sum] = votes;
    if (sum == 0 || votes > most) most = votes, winner = sum;
  }
  job.winners[sample] = winner;
}

template <class Index>
void run_in_shared_memory(int device, const Inference& job, int32_t* totals) {
  const int64_t warps_with_work = (job.host_starts[job.depths] / std::max<int64_t>(job.depths, 1) + 1) / 2;
  const int block = int(std::clamp<int64_t>(warps_with_work, 4, kMostThreads / kWarp)) * kWarp;
  launch(device, {(job.count + 31) / 32 * block, block, int(4 * job.slots)}, circuit_kernel<Index>, job, totals);
}

template <class Index>
void run_in_device_memory(const Tensor& like, const Inference& job, int64_t all_tiles, int32_t* totals) {
  const int64_t at_once = std::clamp<int64_t>(kWorkspaceBytes / (4 * kWarp * job.slots), 1, all_tiles);
  const Tensor workspace = allocate(like, {at_once, job.slots, kWarp}, ScalarType::Int);
  uint32_t* const slots = static_cast<uint32_t*>(workspace.data_ptr());
  for (int64_t first = 0; first < all_tiles; first += at_once) {
    const int64_t tiles = std::min(at_once, all_tiles - first);
    launch(job.device, {tiles * kWarp * kMostThreads, kMostThreads}, slice_kernel, job, first, slots);
    for (int64_t depth = 0; depth < job.depths; ++depth) {
      const int32_t begin = job.host_starts[depth], end = job.host_starts[depth + 1];
      launch(job.device, tiles * Grid(end - begin, kTasksPerWarp).blocks() * kWarp, depth_kernel<Index>, job, begin,
             end, tiles, slots, totals + first * job.sums * 32 * kWarp);
    }
  }
}

}  // namespace

void infer(const Tensor& like, const Inference& job) {
  const int words = 4 * job.slots <= most_shared_bytes(job.device) ? 1 : kWarp;
  const int64_t tiles = (job.count + 32 * words - 1) / (32 * words);
  Tensor buffer = allocate(like, {tiles, job.sums, 32 * words}, ScalarType::Int);
  int32_t* const totals = static_cast<int32_t*>(torch::stable::zero_(buffer).data_ptr());
  const auto run = [&](auto index) {
    using Index = decltype(index);
    words == 1 ? run_in_shared_memory<Index>(job.device, job, totals)
               : run_in_device_memory<Index>(like, job, tiles, totals);
  };
  job.narrow_operands ? run(uint16_t{}) : run(uint32_t{});
  launch(job.device, job.count, decide_kernel, job, words, totals);
}

}  // namespace lgn
