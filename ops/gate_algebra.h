// A mixture of gates is a few coefficients times a basis. lgn_lightning/gates.py lists the coefficients.
//
// A basis gives the mixture's value, its slopes, and its "moments": sums over the batch from which the
// coefficients' gradient follows.
#pragma once

#include "lanes.h"

namespace lgn {

template <class V>
struct Slopes {
  V a, b;
};

// 1, a, b, ab
struct Product {
  static constexpr int kTerms = 4, kMoments = 4;

  template <class V>
  static LGN_INLINE V value(const float* c, V a, V b) {
    return (c[0] + c[2] * b) + (c[1] + c[3] * b) * a;
  }

  template <class V>
  static LGN_INLINE Slopes<V> slopes(const float* c, V a, V b) {
    return {c[1] + c[3] * b, c[2] + c[3] * a};
  }

  template <class V>
  static LGN_INLINE void add_moments(V* m, V grad, V a, V b) {
    const V grad_a = grad * a;
    m[0] += grad, m[1] += grad_a, m[2] += grad * b, m[3] += grad_a * b;
  }

  static LGN_INLINE void coefficient_gradient(const float* m, float* out) {
    for (int k = 0; k < kTerms; ++k) out[k] = m[k];
  }
};

// 1, a, b, relu(s), relu(-s), relu(d), relu(-d), with s = a + b - 1, d = a - b and relu'(0) = 0.
// Five terms would give the values. The other two give each gate its own slope on a kink.
struct Kinked {
  static constexpr int kTerms = 7, kMoments = 5;

  template <class V>
  static LGN_INLINE V kink_slope(V x, V kink, float above, float below) {
    if constexpr (Lanes<V>::count == 1) return x > kink ? above : x < kink ? -below : 0;
    return (x > kink ? splat<V>(above) : V{}) - (x < kink ? splat<V>(below) : V{});
  }

  // relu(-x) = relu(x) - x, relu(s) = max(a + b, 1) - 1 and relu(d) = max(a, b) - b. That trades work on every lane for
  // sums of coefficients, for which a GPU's thread has no registers to spare.
  template <class V>
  static LGN_INLINE V value(const float* c, V a, V b) {
    if constexpr (Lanes<V>::count > 1) {
      return ((c[0] - c[3]) + (c[3] + c[4]) * larger(a + b, splat<V>(1))) + (c[1] - c[4] - c[6]) * a +
             (c[2] - c[4] - c[5]) * b + (c[5] + c[6]) * larger(a, b);
    }
    return c[0] + c[1] * a + c[2] * b + kink_slope(a + b, splat<V>(1), c[3], c[4]) * (a + b - 1.0f) +
           kink_slope(a, b, c[5], c[6]) * (a - b);
  }

  template <class V>
  static LGN_INLINE Slopes<V> slopes(const float* c, V a, V b) {
    const V along_s = kink_slope(a + b, splat<V>(1), c[3], c[4]), along_d = kink_slope(a, b, c[5], c[6]);
    return {c[1] + along_s + along_d, c[2] + along_s - along_d};
  }

  template <class V>
  static LGN_INLINE void add_moments(V* m, V grad, V a, V b) {
    m[0] += grad, m[1] += grad * a, m[2] += grad * b;
    m[3] += grad * larger(a + b, splat<V>(1)), m[4] += grad * larger(a, b);
  }

  static LGN_INLINE void coefficient_gradient(const float* m, float* out) {
    out[0] = m[0], out[1] = m[1], out[2] = m[2];
    out[3] = m[3] - m[0], out[4] = m[3] - m[1] - m[2];
    out[5] = m[4] - m[2], out[6] = m[4] - m[1];
  }
};

// The product basis on inputs that are first rounded to bits: a layer in eval().
struct Discrete {
  static constexpr int kTerms = Product::kTerms;

  template <class V>
  static LGN_INLINE V value(const float* c, V a, V b) {
    return Product::value(c, a > 0.5f ? splat<V>(1) : V{}, b > 0.5f ? splat<V>(1) : V{});
  }
};

// Where term k is once a and b are swapped (side = 1), in either basis.
LGN_INLINE int mirrored(int k, int side) { return k % 4 == 1 ? k + side : k % 4 == 2 ? k - side : k; }

// A copy of a gate's coefficients that can stay in registers, as seen from one of its inputs.
template <class Basis>
struct Gate {
  float c[Basis::kTerms];

  Gate() = default;
  LGN_INLINE Gate(const float* coefficients, int64_t gate, int side = 0) {
    LGN_UNROLL
    for (int k = 0; k < Basis::kTerms; ++k) c[k] = coefficients[gate * Basis::kTerms + mirrored(k, side)];
  }
};

// Stores the gradient of a gate's coefficients, given the moments that were summed from one of its inputs.
template <class Basis>
LGN_INLINE void store_coefficient_gradient(const float* moments, int side, float* row) {
  float gradient[Basis::kTerms];
  Basis::coefficient_gradient(moments, gradient);
  LGN_UNROLL
  for (int k = 0; k < Basis::kTerms; ++k) row[mirrored(k, side)] = gradient[k];
}

// One gate, given by its coefficients, on 32 samples at once.
template <class Basis>
struct PackedGate {
  uint32_t when[4];

  LGN_INLINE explicit PackedGate(const float* c) {
    LGN_UNROLL
    for (int ab = 0; ab < 4; ++ab) when[ab] = 0u - (Basis::value(c, float(ab >> 1), float(ab & 1)) > 0.5f);
  }

  template <class U>
  LGN_INLINE U operator()(U a, U b) const {
    return (~a & ((~b & when[0]) | (b & when[1]))) | (a & ((~b & when[2]) | (b & when[3])));
  }
};

}  // namespace lgn
