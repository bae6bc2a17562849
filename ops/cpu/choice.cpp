// The logit path on tiles of gates, transposed so that each lane holds one gate and nothing sums across lanes.
#include "../backend.h"
#include "../gate_choice.h"
#include "simd.h"
#include "threads.h"

namespace lgn {
namespace {

constexpr int64_t kCostPerGate = 128;

// A tile's rows of `Width` floats, as `Width` vectors. Missing gates read as zeros.
template <int Width>
LGN_INLINE void load_tile(const float* rows, int64_t gates, Floats* columns) {
  if (Width % kLanes == 0 && gates == kLanes) {
    for (int column = 0; column < Width; column += kLanes) {
      LGN_UNROLL
      for (int gate = 0; gate < kLanes; ++gate) columns[column + gate] = load_vector(rows, gate * Width + column);
      transpose(columns + column);
    }
    return;
  }
  if constexpr (Width == 4) {
    if (gates == kLanes) return void(memcpy(columns, rows, 4 * sizeof(Floats))), transpose<kLanes, 4>(columns);
  }
  float staged[Width][kLanes] = {};
  for (int gate = 0; gate < gates; ++gate) {
    for (int column = 0; column < Width; ++column) staged[column][gate] = rows[gate * Width + column];
  }
  memcpy(columns, staged, sizeof staged);
}

template <int Width>
LGN_INLINE void store_tile(float* rows, int64_t gates, Floats* columns) {
  if (Width % kLanes == 0 && gates == kLanes) {
    for (int column = 0; column < Width; column += kLanes) {
      transpose(columns + column);
      LGN_UNROLL
      for (int gate = 0; gate < kLanes; ++gate) write(rows, gate * Width + column, columns[column + gate]);
    }
    return;
  }
  if constexpr (Width == 4) {
    if (gates == kLanes) return transpose<4, 4>(columns), void(memcpy(rows, columns, 4 * sizeof(Floats)));
  }
  float staged[Width][kLanes];
  memcpy(staged, columns, sizeof staged);
  for (int gate = 0; gate < gates; ++gate) {
    for (int column = 0; column < Width; ++column) rows[gate * Width + column] = staged[column][gate];
  }
}

LGN_INLINE Floats load_frozen(const Choice& choice, int64_t first, int64_t gates) {
  int8_t functions[kLanes] = {};
  gates == kLanes ? memcpy(functions, choice.frozen + first, kLanes) : memcpy(functions, choice.frozen + first, gates);
  Ints lanes;
  LGN_UNROLL
  for (int gate = 0; gate < kLanes; ++gate) lanes[gate] = functions[gate];
  return __builtin_convertvector(lanes, Floats);
}

// Calls body(first gate, gates in the tile, logits, noise). The 16 gates of one partial sum stay on one thread.
template <class Body>
void for_each_tile(const Choice& choice, Body body) {
  in_parallel((choice.gates + 15) / 16, 16 * kCostPerGate, [&](int64_t begin, int64_t end) {
    for (int64_t first = 16 * begin; first < std::min(16 * end, choice.gates); first += kLanes) {
      const int64_t gates = std::min<int64_t>(kLanes, choice.gates - first);
      Floats logits[kGates], noise[kGates];
      if (choice.has_angles) {
        load_tile<kEntries>(choice.logits + first * kEntries, gates, logits);
      } else {
        for (int gate = 0; gate < kLanes; ++gate)
          __builtin_prefetch(choice.logits + (first + 2 * kLanes + gate) * kGates);
        load_tile<kGates>(choice.logits + first * kGates, gates, logits);
      }
      if (choice.seed) gumbel_noise(*choice.seed, kLaneNumbers + uint32_t(first), noise);
      body(first, gates, logits, noise);
    }
  });
}

}  // namespace

void choose(const Choice& choice, float* coefficients) {
  with_basis(choice.terms, [&](auto basis) {
    constexpr int terms = decltype(basis)::kTerms;
    for_each_tile(choice, [&](int64_t first, int64_t gates, Floats* logits, const Floats* noise) {
      float* rows = coefficients + first * terms;
      if (choice.seed) {
        const Unsigneds chosen = sample_gate(logits, noise, choice.noise_scale());
        for (int gate = 0; gate < gates; ++gate)
          memcpy(rows + gate * terms, choice.table + chosen[gate] * terms, sizeof(float) * terms);
      } else {
        Floats mixed[terms];
        const Floats functions = choice.frozen ? load_frozen(choice, first, gates) : Floats{};
        const Floats* frozen = choice.frozen ? &functions : nullptr;
        choice.has_angles ? mix_entries<terms>(logits, frozen, choice.table, mixed)
                          : mix_gates<terms>(logits, frozen, choice.table, mixed);
        store_tile<terms>(rows, gates, mixed);
      }
    });
  });
}

void choose_backward(const Choice& choice, const float* grad_coefficients, float* grad_logits, float* grad_beta) {
  with_basis(choice.terms, [&](auto basis) {
    constexpr int terms = decltype(basis)::kTerms;
    for_each_tile(choice, [&](int64_t first, int64_t gates, Floats* logits, const Floats* noise) {
      Floats grad[terms];
      load_tile<terms>(grad_coefficients + first * terms, gates, grad);
      if (choice.frozen) pin_backward<terms>(grad, load_frozen(choice, first, gates));
      if (choice.has_angles) {
        mix_entries_backward<terms>(logits, choice.table, grad);
        return store_tile<kEntries>(grad_logits + first * kEntries, gates, logits);
      }
      if (choice.seed) {
        const Floats by_gate = sample_gate_backward<terms>(logits, noise, choice.noise_scale(), choice.table, grad);
        float sum;
        sum_lanes<1>(&by_gate, &sum);
        sum *= choice.noise_scale_slope();
        grad_beta[first / 16] = first % 16 ? grad_beta[first / 16] + sum : sum;
      } else {
        mix_gates_backward<terms>(logits, choice.table, grad);
      }
      store_tile<kGates>(grad_logits + first * kGates, gates, logits);
    });
  });
}

}  // namespace lgn
