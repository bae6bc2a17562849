// A complete binary tree of gates, for every device.
#pragma once

#include "gate_algebra.h"

namespace lgn {

// The leaves come first among the nodes. Gate g reads nodes 2g and 2g + 1 and is node kLeaves + g, so the root is last.
template <class Basis, int Depth, class V>
struct Tree {
  static constexpr int kLeaves = 1 << Depth, kGates = kLeaves - 1, kRoot = 2 * kGates;
  static constexpr int kCoefficients = kGates * Basis::kTerms, kMoments = kGates * Basis::kMoments;

  V nodes[kRoot + 1];

  // Once the leaves are set.
  LGN_INLINE V value(const float* coefficients) {
    LGN_UNROLL
    for (int g = 0; g < kGates; ++g)
      nodes[kLeaves + g] = Basis::value(coefficients + g * Basis::kTerms, nodes[2 * g], nodes[2 * g + 1]);
    return nodes[kRoot];
  }

  // Once the leaves are set. Adds to the gates' moments, and replaces each leaf by its gradient.
  LGN_INLINE void backward(const float* coefficients, V grad_root, V* moments) {
    value(coefficients);
    nodes[kRoot] = grad_root;
    LGN_UNROLL
    for (int g = kGates - 1; g >= 0; --g) {
      const V grad = nodes[kLeaves + g], a = nodes[2 * g], b = nodes[2 * g + 1];
      const Slopes<V> slopes = Basis::slopes(coefficients + g * Basis::kTerms, a, b);
      Basis::add_moments(moments + g * Basis::kMoments, grad, a, b);
      nodes[2 * g] = grad * slopes.a, nodes[2 * g + 1] = grad * slopes.b;
    }
  }
};

}  // namespace lgn
