// From a gate's 16 logits to the coefficients of its mixture, and back. Each lane holds one gate.
// `table` is [16, Terms]: the coefficients of each pure gate.
#pragma once

#include "lanes.h"

namespace lgn {

constexpr int kGates = 16;

// The finaliser of MurmurHash3.
template <class U>
LGN_INLINE U scramble(U x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

// Standard Gumbel noise as a pure function of (seed, gate), so that the backward pass draws it again.
template <class V>
LGN_INLINE void gumbel_noise(uint64_t seed, typename Lanes<V>::Unsigned gate, V* noise) {
  const auto stream = scramble(gate ^ uint32_t(seed)) + uint32_t(seed >> 32);
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g)
    noise[g] = (Lanes<V>::to_float(scramble(stream + g * 0x9e3779b9u) >> 9) + 0.5f) * 0x1p-23f;
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) noise[g] = -logarithm(noise[g]);
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) noise[g] = -logarithm(noise[g]);
}

template <class V>
LGN_INLINE V dot(const V* x, const V* y) {
  V sums[4] = {};
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) sums[g % 4] += x[g] * y[g];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class V>
LGN_INLINE void softmax(V* x) {
  V top = x[0], total = {};
  LGN_UNROLL
  for (int g = 1; g < kGates; ++g) top = larger(top, x[g]);
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) total += x[g] = exponential(x[g] - top);
  const V scale = 1.0f / total;
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) x[g] *= scale;
}

// Scales to unit length and returns the factor.
template <class V>
LGN_INLINE V normalise(V* x) {
  const V scale = inverse_root(larger(splat<V>(1e-24f), dot(x, x)));
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) x[g] *= scale;
  return scale;
}

// Replaces probabilities by the gradient of the scores they came from.
template <int Terms, class V>
LGN_INLINE void softmax_backward(V* probabilities, const float* table, const V* grad_coefficients) {
  V grad[kGates] = {};
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) {
    LGN_UNROLL
    for (int k = 0; k < Terms; ++k) grad[g] += table[g * Terms + k] * grad_coefficients[k];
  }
  const V mean = dot(probabilities, grad);
  LGN_UNROLL
  for (int g = 0; g < kGates; ++g) probabilities[g] *= grad[g] - mean;
}

// The softmax sampler. `logits` is overwritten.
template <int Terms, class V>
LGN_INLINE void mix_gates(V* logits, const float* table, V* coefficients) {
  softmax(logits);
  LGN_UNROLL
  for (int k = 0; k < Terms; ++k) {
    coefficients[k] = V{};
    LGN_UNROLL
    for (int g = 0; g < kGates; ++g) coefficients[k] += table[g * Terms + k] * logits[g];
  }
}

// Replaces the logits by their gradient.
template <int Terms, class V>
LGN_INLINE void mix_gates_backward(V* logits, const float* table, const V* grad_coefficients) {
  softmax(logits);
  softmax_backward<Terms>(logits, table, grad_coefficients);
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
