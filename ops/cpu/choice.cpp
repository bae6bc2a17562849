// The logit path on tiles of gates, transposed so that each lane holds one gate and nothing sums across lanes.
#include <optional>

#include "../backend.h"
#include "../gate_choice.h"
#include "adam.h"
#include "simd.h"
#include "threads.h"

namespace lgn {
namespace {

constexpr int64_t kCostPerGate = 128;

// A tile's rows of `Width` floats, as `Width` vectors. Missing gates read as zeros.
template <int Width>
LGN_INLINE void load_tile(const float* rows, int64_t gates, Floats* columns) {
  float staged[kLanes * Width];
  if (gates < kLanes)
    memset(staged, 0, sizeof staged), memcpy(staged, rows, gates * Width * sizeof(float)), rows = staged;
  LGN_UNROLL
  for (int start = 0; start < Width; start += 4) {
    const int column = std::min(start, Width - 4);
    Floats quads[4];
    LGN_UNROLL
    for (int gate = 0; gate < 4; ++gate) quads[gate] = load_quads(rows + gate * Width + column, 4 * Width);
    transpose_quads(quads, columns + column);
  }
}

template <int Width>
LGN_INLINE void store_tile(float* rows, int64_t gates, const Floats* columns) {
  float staged[kLanes * Width];
  float* const to = gates < kLanes ? staged : rows;
  LGN_UNROLL
  for (int start = 0; start < Width; start += 4) {
    const int column = std::min(start, Width - 4);
    Floats quads[4];
    transpose_quads(columns + column, quads);
    LGN_UNROLL
    for (int gate = 0; gate < 4; ++gate) store_quads(to + gate * Width + column, 4 * Width, quads[gate]);
  }
  if (gates < kLanes) memcpy(rows, staged, gates * Width * sizeof(float));
}

// Stores a tile of gradients, or hands it to Adam while the logits are still in the cache.
template <int Width>
LGN_INLINE void deliver(const ChoiceGradients& to, const std::optional<AdamUpdate>& update, int64_t first,
                        int64_t gates, const Floats* columns) {
  alignas(64) float rows[kLanes * Width];
  store_tile<Width>(update ? rows : to.logits + first * Width, gates, columns);
  if (!update) return;
  LGN_UNROLL
  for (int line = 0; line < kLanes * Width; line += 16) {
    const int64_t soon = (first + 2 * kLanes) * Width + line;
    __builtin_prefetch(to.trained.mean + soon), __builtin_prefetch(to.trained.square + soon);
  }
  update_stretch(*update, to.trained, first * Width, gates * Width, rows);
}

LGN_INLINE Floats load_frozen(const Choice& choice, int64_t first, int64_t gates) {
  int8_t functions[kLanes] = {};
  gates == kLanes ? memcpy(functions, choice.frozen + first, kLanes) : memcpy(functions, choice.frozen + first, gates);
  Ints lanes;
  LGN_UNROLL
  for (int gate = 0; gate < kLanes; ++gate) lanes[gate] = functions[gate];
  return __builtin_convertvector(lanes, Floats);
}

LGN_INLINE bool are_all_frozen(const Choice& choice, int64_t first, int64_t gates) {
  if (!choice.frozen || gates < kLanes) return false;
  uint32_t signs = 0;
  LGN_UNROLL
  for (int gate = 0; gate < kLanes; gate += 4) signs |= load_bytes<uint32_t>(choice.frozen + first + gate);
  return !(signs & 0x80808080u);
}

// Calls body(first gate, gates in the tile, logits, noise), or frozen(first gate) for a whole tile of those. The 16
// gates of one partial sum stay on one thread.
template <class Frozen, class Body>
void for_each_tile(const Choice& choice, Frozen frozen, Body body) {
  in_parallel((choice.gates + 15) / 16, 16 * kCostPerGate, [&](int64_t begin, int64_t end) {
    for (int64_t first = 16 * begin; first < std::min(16 * end, choice.gates); first += kLanes) {
      const int64_t gates = std::min<int64_t>(kLanes, choice.gates - first);
      for (int gate = 0; !choice.has_angles && gate < kLanes; ++gate)
        __builtin_prefetch(choice.logits + (first + 4 * kLanes + gate) * kGates);
      if (are_all_frozen(choice, first, gates)) {
        frozen(first);
        continue;
      }
      Floats logits[kGates], noise[kGates];
      choice.has_angles ? load_tile<kEntries>(choice.logits + first * kEntries, gates, logits)
                        : load_tile<kGates>(choice.logits + first * kGates, gates, logits);
      if (choice.seed) gumbel_noise(*choice.seed, kLaneNumbers + uint32_t(first), noise);
      body(first, gates, logits, noise);
    }
  });
}

}  // namespace

void choose(const Choice& choice, float* coefficients) {
  with_basis(choice.terms, [&](auto basis) {
    constexpr int terms = decltype(basis)::kTerms;
    const auto pin_tile = [&](int64_t first, int64_t gates = kLanes) {
      for (int64_t gate = first; gate < first + gates; ++gate)
        pin<terms>(coefficients + gate * terms, choice.frozen[gate], choice.table);
    };
    for_each_tile(choice, pin_tile, [&](int64_t first, int64_t gates, Floats* logits, const Floats* noise) {
      float* rows = coefficients + first * terms;
      // Every thread read these lines in the last step.
      for (int line = 0; line < kLanes * terms; line += 16) __builtin_prefetch(rows + 4 * kLanes * terms + line, 1);
      if (choice.seed) {
        const Unsigneds chosen = sample_gate(logits, noise, choice.noise_scale());
        for (int gate = 0; gate < gates; ++gate)
          memcpy(rows + gate * terms, choice.table + chosen[gate] * terms, sizeof(float) * terms);
      } else {
        Floats mixed[terms];
        choice.has_angles ? mix_entries<terms>(logits, choice.table, mixed)
                          : mix_gates<terms>(logits, choice.table, mixed);
        store_tile<terms>(rows, gates, mixed);
        if (choice.frozen) pin_tile(first, gates);
      }
    });
  });
}

void choose_backward(const Choice& choice, const float* grad_coefficients, const ChoiceGradients& to) {
  const auto update = to.trained.value ? std::optional(AdamUpdate(to.adam, to.trained)) : std::nullopt;
  with_basis(choice.terms, [&](auto basis) {
    constexpr int terms = decltype(basis)::kTerms;
    const auto deliver_zeros = [&](int64_t first) {
      const Floats zeros[kGates] = {};
      choice.has_angles ? deliver<kEntries>(to, update, first, kLanes, zeros)
                        : deliver<kGates>(to, update, first, kLanes, zeros);
    };
    for_each_tile(choice, deliver_zeros, [&](int64_t first, int64_t gates, Floats* logits, const Floats* noise) {
      Floats grad[terms];
      load_tile<terms>(grad_coefficients + first * terms, gates, grad);
      if (choice.frozen) pin_backward<terms>(grad, load_frozen(choice, first, gates));
      if (choice.has_angles) {
        mix_entries_backward<terms>(logits, choice.table, grad);
        return deliver<kEntries>(to, update, first, gates, logits);
      }
      if (choice.seed) {
        const Floats by_gate = sample_gate_backward<terms>(logits, noise, choice.noise_scale(), choice.table, grad);
        float sum;
        sum_lanes<1>(&by_gate, &sum);
        sum *= choice.noise_scale_slope();
        to.beta[first / 16] = first % 16 ? to.beta[first / 16] + sum : sum;
      } else {
        mix_gates_backward<terms>(logits, choice.table, grad);
      }
      deliver<kGates>(to, update, first, gates, logits);
    });
  });
}

}  // namespace lgn
