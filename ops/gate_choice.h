// From a gate's 16 logits or 4 angles to the coefficients of its mixture, and back. Each lane holds one gate.
// `table` is [16, Terms]: the coefficients of each pure gate.
#pragma once

#include "lanes.h"
#include "scramble.h"

namespace lgn {

constexpr int kGates = 16, kEntries = 4;

// Standard Gumbel noise as a pure function of (seed, gate), so that the backward pass draws it again.
template <class V>
LGN_INLINE void gumbel_noise(uint64_t seed, typename Lanes<V>::Unsigned gate, V* noise) {
  const auto stream = scramble(gate ^ uint32_t(seed)) + uint32_t(seed >> 32);
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g)
    noise[g] = (Lanes<V>::to_float(scramble(stream + g * 0x9e3779b9u) >> 9) + 0.5f) * 0x1p-23f;
  LGN_UNROLL
  for (int g = 0; g < 2 * kGates; g += 4) negative_logarithms<4>(noise + g % kGates);
}

template <class V>
LGN_INLINE V dot(const V* x, const V* y) {
  V sums[4] = {};
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) sums[g % 4] += x[g] * y[g];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// The softmax but for its last factor, which it returns. Short chains, since each step waits for the one before.
template <class V>
LGN_INLINE V unscaled_softmax(V* x) {
  V tops[4], totals[4];
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) tops[g % 4] = g < 4 ? x[g] : larger(tops[g % 4], x[g]);
  const V top = larger(larger(tops[0], tops[1]), larger(tops[2], tops[3]));
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) x[g] -= top;
  LGN_UNROLL
  for (int g = 0; g < kGates; g += 4) exponentials<4>(x + g);
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) totals[g % 4] = g < 4 ? x[g] : totals[g % 4] + x[g];
  return 1.0f / ((totals[0] + totals[1]) + (totals[2] + totals[3]));
}

// Scales to unit length and returns the factor.
template <class V>
LGN_INLINE V normalise(V* x) {
  const V scale = inverse_root(larger(splat<V>(1e-24f), dot(x, x)));
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) x[g] *= scale;
  return scale;
}

template <int Terms, class V>
LGN_INLINE void weigh_gates(const V* probabilities, const float* table, V* coefficients) {
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) {
    LGN_UNROLL
    for (int k = 0; k < Terms; ++k)
      coefficients[k] = (g ? coefficients[k] : -V{}) + table[g * Terms + k] * probabilities[g];
  }
}

template <int Terms, class V>
LGN_INLINE void weigh_gates_backward(const float* table, const V* grad_coefficients, V* grad_probabilities) {
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) {
    grad_probabilities[g] = V{};
    LGN_UNROLL
    for (int k = 0; k < Terms; ++k) grad_probabilities[g] += table[g * Terms + k] * grad_coefficients[k];
  }
}

// A frozen gate is the function that `frozen` names, whatever its parameters say. For any other, that is -1.
template <int Terms>
LGN_INLINE void pin(float* coefficients, int frozen, const float* table) {
  float chosen[Terms];
  memcpy(chosen, frozen < 0 ? coefficients : table + (frozen & (kGates - 1)) * Terms, sizeof chosen);
  memcpy(coefficients, chosen, sizeof chosen);
}

template <int Terms, class V>
LGN_INLINE void pin_backward(V* grad_coefficients, V frozen) {
  LGN_UNROLL
  for (int k = 0; k < Terms; ++k) grad_coefficients[k] = frozen < 0.0f ? grad_coefficients[k] : V{};
}

// The softmax sampler. `logits` is overwritten.
template <int Terms, class V>
LGN_INLINE void mix_gates(V* logits, const float* table, V* coefficients) {
  const V scale = unscaled_softmax(logits);
  weigh_gates<Terms>(logits, table, coefficients);
  LGN_UNROLL
  for (int k = 0; k < Terms; ++k) coefficients[k] *= scale;
}

// Replaces the logits by their gradient.
template <int Terms, class V>
LGN_INLINE void mix_gates_backward(V* logits, const float* table, const V* grad_coefficients) {
  V grad[kGates];
  const V scale = unscaled_softmax(logits);
  weigh_gates_backward<Terms>(table, grad_coefficients, grad);
  const V mean = dot(logits, grad) * scale;
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) logits[g] = logits[g] * scale * (grad[g] - mean);
}

// A four-parameter gate. Each entry of its truth table is 1 with probability 0.5 + 0.5 sin(angle), independently of
// the others, which gives the 16 gates their probabilities under any T-norm.
template <class V>
struct TruthTable {
  V one[kEntries], slope[kEntries];
  V pairs[2][4];  // the probabilities of 00, 01, 10 and 11 in the first two entries, and in the last two

  LGN_INLINE explicit TruthTable(const V* angles) {
    LGN_UNROLL
    for (int e = 0; e < kEntries; ++e) {
      const Wave<V> at = wave(angles[e]);
      one[e] = 0.5f + 0.5f * at.sine, slope[e] = 0.5f * at.cosine;
    }
    LGN_UNROLL
    for (int i = 0; i < 8; ++i) pairs[i / 4][i % 4] = chance(i / 4 * 2, i & 2) * chance(i / 4 * 2 + 1, i & 1);
  }

  LGN_INLINE V chance(int entry, bool value) const { return value ? one[entry] : 1.0f - one[entry]; }
};

template <int Terms, class V>
LGN_INLINE void mix_entries(const V* angles, const float* table, V* coefficients) {
  const TruthTable<V> truth(angles);
  V probabilities[kGates];
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) probabilities[g] = truth.pairs[0][g / 4] * truth.pairs[1][g % 4];
  weigh_gates<Terms>(probabilities, table, coefficients);
}

// Replaces the angles by their gradient.
template <int Terms, class V>
LGN_INLINE void mix_entries_backward(V* angles, const float* table, const V* grad_coefficients) {
  const TruthTable<V> truth(angles);
  V grad[kGates], grad_pairs[2][4] = {};
  weigh_gates_backward<Terms>(table, grad_coefficients, grad);
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) {
    grad_pairs[0][g / 4] += grad[g] * truth.pairs[1][g % 4];
    grad_pairs[1][g % 4] += grad[g] * truth.pairs[0][g / 4];
  }
  LGN_UNROLL
  for (int e = 0; e < kEntries; ++e) {
    const V* pair = grad_pairs[e / 2];
    const int own = 2 >> e % 2, other = 3 - own;
    angles[e] = truth.slope[e] * ((pair[own] - pair[0]) * truth.chance(e ^ 1, false) +
                                  (pair[3] - pair[other]) * truth.chance(e ^ 1, true));
  }
}

// The stochastic sampler: the gate whose unit-length logit plus noise is largest. `logits` is overwritten.
template <class V>
LGN_INLINE typename Lanes<V>::Unsigned sample_gate(V* logits, const V* noise, float noise_scale) {
  using U = typename Lanes<V>::Unsigned;
  normalise(logits);
  V top = logits[0] + noise_scale * noise[0];
  U chosen = {};
  LGN_UNROLL
  for (int g = 1; g < kGates; ++g) {
    const V score = logits[g] + noise_scale * noise[g];
    chosen = score > top ? U{} + uint32_t(g) : chosen;
    top = larger(score, top);
  }
  return chosen;
}

// Straight through: the gradient of the softmax of the same scores.
// Replaces the logits by their gradient, and returns that of the noise scale.
template <int Terms, class V>
LGN_INLINE V sample_gate_backward(V* logits, const V* noise, float noise_scale, const float* table,
                                  const V* grad_coefficients) {
  const V scale = normalise(logits);
  V scores[kGates];
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) scores[g] = logits[g] + noise_scale * noise[g];
  mix_gates_backward<Terms>(scores, table, grad_coefficients);
  const V radial = dot(scores, logits);
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) logits[g] = (scores[g] - radial * logits[g]) * scale;
  return dot(scores, noise);
}

}  // namespace lgn
