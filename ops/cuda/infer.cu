// Bit-sliced inference of a program (runtime/codes.h) that was compiled with in_order off: the gates of a run are
// independent, and no result overwrites a slot that they read.
//
// The slots are [slot][word] in device memory, so a warp's loads are contiguous. Samples go a large tile at a time,
// because each run is a launch.
#include <algorithm>

#include "../runtime/codes.h"
#include "launch.cuh"

namespace lgn {
namespace {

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

template <class Index>
__global__ void gates_kernel(const Tile tile, const Index* __restrict__ operands, uint32_t code, int64_t count) {
  const int64_t quads = tile.words / 4, gate = thread_number() / quads, quad = thread_number() % quads;
  if (gate >= count) return;
  const int arity = LGN_GATE_INPUTS(code);
  const Index* at = operands + gate * (arity + 1);
  Quad* slots = reinterpret_cast<Quad*>(tile.slots) + quad;
  const Quad a = slots[at[0] * quads], b = slots[at[1] * quads], c = slots[at[arity - 1] * quads];
  Quad result;
  LGN_UNROLL
  for (int i = 0; i < 4; ++i) {
    const uint32_t inner = LGN_INNER(uint32_t, code, a.words[i], b.words[i]);
    result.words[i] = LGN_OUTER(uint32_t, code, inner, c.words[i]);
  }
  slots[at[arity] * quads] = result;
}

// The entries from `first` on that the inputs below Inputs choose among.
template <int Inputs, class Index>
__device__ __forceinline__ uint32_t look_up(const uint32_t* inputs, const Index* pieces, int first) {
  if constexpr (Inputs == 0) {
    return 0u - (pieces[first / 16] >> first % 16 & 1);
  } else {
    const uint32_t low = look_up<Inputs - 1>(inputs, pieces, first),
                   high = look_up<Inputs - 1>(inputs, pieces, first + (1 << (Inputs - 1)));
    return low ^ ((low ^ high) & inputs[Inputs - 1]);
  }
}

template <int Inputs, class Index>
__global__ void tables_kernel(const Tile tile, const Index* __restrict__ operands, int64_t count) {
  const int64_t table = thread_number() / tile.words, word = thread_number() % tile.words;
  if (table >= count) return;
  const Index* at = operands + table * LGN_TABLE_OPERANDS(Inputs);
  uint32_t inputs[Inputs];
  LGN_UNROLL
  for (int i = 0; i < Inputs; ++i) inputs[i] = tile.slots[at[i] * tile.words + word];
  tile.slots[at[Inputs] * tile.words + word] = look_up<Inputs>(inputs, at + Inputs + 1, 0);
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

// One thread per sample adds the parts to a class's tally, which lives in its votes. Then it doubles the tally, or
// closes it and keeps track of the winner so far.
__global__ void tally_kernel(const Inference job, const Tile tile, const uint32_t* __restrict__ planes, int64_t parts,
                             int64_t current, bool is_open, bool closes) {
  const int64_t sample = thread_number();
  if (sample >= tile.samples) return;
  int32_t *votes = job.votes + (tile.first + sample) * job.classes, *winner = job.winners + tile.first + sample;
  int32_t total = is_open ? votes[current] : 0;
  for (int64_t row = 0; row < parts * kPlanes; ++row)
    total += (planes[row * tile.words + sample / 32] >> sample % 32 & 1) << row % kPlanes;
  votes[current] = total = closes ? total + job.bias[current] : 2 * total;
  if (closes && (current == 0 || total > votes[*winner])) *winner = int32_t(current);
}

int64_t parts_for(int64_t voters) { return (voters + kVotersPerPart - 1) / kVotersPerPart; }

int64_t most_parts_in_a_class(const Inference& job) {
  int64_t most = 0, parts = 0;
  for (int64_t run = 0; run < job.run_count; ++run) {
    const uint32_t code = job.runs[2 * run];
    if (code >= LGN_COUNT && code < LGN_TABLE)
      most = std::max(most, parts = code >= LGN_DOUBLE ? 0 : parts + parts_for(job.runs[2 * run + 1]));
  }
  return most;
}

template <class Index>
void run_tile(int device, const Inference& job, const Tile& tile) {
  uint32_t* const planes = tile.slots + job.slots * tile.words;
  const Index* at = static_cast<const Index*>(job.operands);
  launch(device, job.columns * tile.words / 4, slice_kernel, job, tile);
  bool is_open = false;
  for (int64_t run = 0, parts = 0, current = 0; run < job.run_count; ++run) {
    const uint32_t code = job.runs[2 * run];
    const int64_t count = job.runs[2 * run + 1];
    if (code < LGN_COUNT) {
      launch(device, count * tile.words / 4, gates_kernel<Index>, tile, at, code, count);
      at += count * (LGN_GATE_INPUTS(code) + 1);
    } else if (code >= LGN_TABLE) {
      void (*const kernels[])(Tile, const Index*, int64_t) = {tables_kernel<3, Index>, tables_kernel<4, Index>,
                                                              tables_kernel<5, Index>, tables_kernel<6, Index>};
      launch(device, count * tile.words, kernels[code - LGN_TABLE], tile, at, count);
      at += count * LGN_TABLE_OPERANDS(LGN_TABLE_INPUTS(code));
    } else if (code < LGN_DOUBLE) {
      launch(device, parts_for(count) * tile.words, count_kernel<Index>, tile, at, count,
             code == LGN_COUNT_INVERTED ? ~0u : 0u, planes + parts * kPlanes * tile.words);
      at += count, parts += parts_for(count);
    } else {
      launch(device, tile.samples, tally_kernel, job, tile, planes, parts, current, is_open, code == LGN_CLOSE);
      parts = 0, is_open = code == LGN_DOUBLE, current += code == LGN_CLOSE;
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
