// Bit-sliced inference of a program (runtime/circuit.h) that was compiled with in_order off: the gates of a run are
// independent, and no result overwrites a slot that they read.
//
// The slots are [slot][word] in device memory, so a warp's loads are contiguous. Samples go a large tile at a time,
// because each run is a launch.
#include <algorithm>

#include "launch.cuh"

namespace lgn {
namespace {

constexpr uint32_t kCount = 24, kCountInverted = 25, kClose = 26;
constexpr int64_t kWorkspaceBytes = 1 << 30, kMostWords = 8192;
constexpr int kVotersPerPart = 255, kPlanes = 8;

// 128 samples
struct alignas(16) Quad {
  uint32_t words[4];
};

struct Tile {
  uint32_t* slots;
  int64_t words, first, samples;  // words is a multiple of 4
};

// Neighbouring threads read neighbouring columns of 128 rows.
__global__ void slice_kernel(const Inference job, const Tile tile) {
  const int64_t column = thread_number() % job.columns, quad = thread_number() / job.columns;
  if (4 * quad >= tile.words) return;
  for (int64_t k = 0; k < job.cut_count; ++k) {
    const uint8_t cut = job.cuts[k];
    Quad sliced = {};
    LGN_UNROLL
    for (int word = 0; word < 4; ++word) {
#pragma unroll 4
      for (int bit = 0; bit < 32; ++bit) {
        const int64_t sample = 128 * quad + 32 * word + bit;
        if (sample < tile.samples)
          sliced.words[word] |= uint32_t(job.rows[(tile.first + sample) * job.columns + column] > cut) << bit;
      }
    }
    reinterpret_cast<Quad*>(tile.slots + (k * job.columns + column) * tile.words)[quad] = sliced;
  }
}

__device__ __forceinline__ uint32_t apply(uint32_t code, uint32_t a, uint32_t b, uint32_t c) {
  const uint32_t inner = code % 4, outer = code / 4;
  const uint32_t t = inner == 0 ? a & b : inner == 1 ? a & ~b : inner == 2 ? ~(a | b) : a ^ b;
  return outer == 0   ? t
         : outer == 1 ? t & c
         : outer == 2 ? t & ~c
         : outer == 3 ? ~t & c
         : outer == 4 ? ~(t | c)
                      : t ^ c;
}

template <class Index>
__global__ void gates_kernel(const Tile tile, const Index* __restrict__ operands, uint32_t code, int64_t count) {
  const int64_t quads = tile.words / 4, gate = thread_number() / quads, quad = thread_number() % quads;
  if (gate >= count) return;
  const int arity = code < 4 ? 2 : 3;
  const Index* at = operands + gate * (arity + 1);
  Quad* slots = reinterpret_cast<Quad*>(tile.slots) + quad;
  const Quad a = slots[at[0] * quads], b = slots[at[1] * quads], c = slots[at[arity - 1] * quads];
  Quad result;
  LGN_UNROLL
  for (int i = 0; i < 4; ++i) result.words[i] = apply(code, a.words[i], b.words[i], c.words[i]);
  slots[at[arity] * quads] = result;
}

// Counts up to 255 voters for 32 samples, into 8 bit planes. planes is [part][plane][word].
template <class Index>
__global__ void count_kernel(const Tile tile, const Index* __restrict__ voters, int64_t count, uint32_t flip,
                             uint32_t* __restrict__ planes) {
  const int64_t word = thread_number() % tile.words, part = thread_number() / tile.words, first = part * kVotersPerPart;
  if (first >= count) return;
  uint32_t tally[kPlanes] = {};
  for (int64_t voter = first; voter < count && voter < first + kVotersPerPart; ++voter) {
    uint32_t carry = tile.slots[voters[voter] * tile.words + word] ^ flip;
    LGN_UNROLL
    for (int plane = 0; plane < kPlanes; ++plane) {
      const uint32_t next = tally[plane] & carry;
      tally[plane] ^= carry, carry = next;
    }
  }
  LGN_UNROLL
  for (int plane = 0; plane < kPlanes; ++plane) planes[(part * kPlanes + plane) * tile.words + word] = tally[plane];
}

// One thread per sample adds up a class's parts, and keeps track of the winner so far.
__global__ void close_kernel(const Inference job, const Tile tile, const uint32_t* __restrict__ planes, int64_t parts,
                             int64_t current) {
  const int64_t sample = thread_number();
  if (sample >= tile.samples) return;
  uint32_t total = job.bias[current];
  for (int64_t row = 0; row < parts * kPlanes; ++row)
    total += (planes[row * tile.words + sample / 32] >> sample % 32 & 1) << row % kPlanes;
  uint32_t *votes = job.votes + (tile.first + sample) * job.classes, *winner = job.winners + tile.first + sample;
  votes[current] = total;
  if (current == 0 || total > votes[*winner]) *winner = uint32_t(current);
}

int64_t parts_for(int64_t voters) { return (voters + kVotersPerPart - 1) / kVotersPerPart; }

int64_t most_parts_in_a_class(const Inference& job) {
  int64_t most = 0, parts = 0;
  for (int64_t run = 0; run < job.run_count; ++run) {
    const uint32_t code = job.runs[2 * run];
    if (code >= kCount) most = std::max(most, parts = code == kClose ? 0 : parts + parts_for(job.runs[2 * run + 1]));
  }
  return most;
}

template <class Index>
void run_tile(int device, const Inference& job, const Tile& tile) {
  uint32_t* const planes = tile.slots + job.slots * tile.words;
  const Index* at = static_cast<const Index*>(job.operands);
  launch(device, job.columns * tile.words / 4, slice_kernel, job, tile);
  for (int64_t run = 0, parts = 0, current = 0; run < job.run_count; ++run) {
    const uint32_t code = job.runs[2 * run];
    const int64_t count = job.runs[2 * run + 1];
    if (code < kCount) {
      launch(device, count * tile.words / 4, gates_kernel<Index>, tile, at, code, count);
      at += count * (code < 4 ? 3 : 4);
    } else if (code < kClose) {
      launch(device, parts_for(count) * tile.words, count_kernel<Index>, tile, at, count,
             code == kCountInverted ? ~0u : 0u, planes + parts * kPlanes * tile.words);
      at += count, parts += parts_for(count);
    } else {
      launch(device, tile.samples, close_kernel, job, tile, planes, parts, current++);
      parts = 0;
    }
  }
}

}  // namespace

void infer(const Tensor& like, const Inference& job) {
  const int64_t rows = job.slots + most_parts_in_a_class(job) * kPlanes;
  const int64_t words =
      std::min(std::clamp<int64_t>(kWorkspaceBytes / (16 * rows) * 4, 4, kMostWords), (job.count + 127) / 128 * 4);
  const Tensor workspace = allocate(like, {rows, words}, ScalarType::Int);
  for (int64_t first = 0; first < job.count; first += 32 * words) {
    const Tile tile = {static_cast<uint32_t*>(workspace.data_ptr()), words, first,
                       std::min(32 * words, job.count - first)};
    job.narrow_operands ? run_tile<uint16_t>(like.get_device_index(), job, tile)
                        : run_tile<uint32_t>(like.get_device_index(), job, tile);
  }
}

}  // namespace lgn
