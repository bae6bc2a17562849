// The logit path, one thread per gate. The seed and β are read on the device, so that each replay of
// a CUDA graph sees their current values.
#include "../gate_choice.h"
#include "samples.cuh"

namespace lgn {
namespace {

__device__ __forceinline__ int parameters(const Choice& choice) { return choice.has_angles ? kEntries : kGates; }

template <int Count>
__device__ __forceinline__ void load_logits(const Choice& choice, int64_t gate, float* logits) {
  LGN_UNROLL
  for (int g = 0; g < kGates; g += Count) {
    const Samples<Count> part =
        g < parameters(choice) ? Samples<Count>(choice.logits, gate * parameters(choice) + g) : Samples<Count>();
    LGN_UNROLL
    for (int i = 0; i < Count; ++i) logits[g + i] = part.values[i];
  }
}

template <int Terms, int Count>
__global__ void choose_kernel(const Choice choice, float* coefficients) {
  const int64_t gate = start_thread();
  if (gate >= choice.gates) return;
  float logits[kGates], mixed[Terms];
  load_logits<Count>(choice, gate, logits);
  const float frozen = choice.frozen ? choice.frozen[gate] : -1;
  if (choice.seed) {
    float noise[kGates];
    gumbel_noise(*choice.seed, uint32_t(gate), noise);
    const uint32_t chosen = sample_gate(logits, noise, choice.noise_scale());
    LGN_UNROLL
    for (int k = 0; k < Terms; ++k) mixed[k] = choice.table[chosen * Terms + k];
  } else if (choice.has_angles) {
    mix_entries<Terms>(logits, &frozen, choice.table, mixed);
  } else {
    mix_gates<Terms>(logits, &frozen, choice.table, mixed);
  }
  LGN_UNROLL
  for (int k = 0; k < Terms; ++k) coefficients[gate * Terms + k] = mixed[k];
}

template <int Terms, int Count>
__global__ void choose_backward_kernel(const Choice choice, const float* grad_coefficients, float* grad_logits,
                                       float* grad_beta) {
  const int64_t gate = start_thread();
  float grad_scale = 0;
  if (gate < choice.gates) {
    float logits[kGates], grad[Terms];
    load_logits<Count>(choice, gate, logits);
    LGN_UNROLL
    for (int k = 0; k < Terms; ++k) grad[k] = grad_coefficients[gate * Terms + k];
    if (choice.frozen) pin_backward<Terms>(grad, float(choice.frozen[gate]));
    if (choice.seed) {
      float noise[kGates];
      gumbel_noise(*choice.seed, uint32_t(gate), noise);
      grad_scale = sample_gate_backward<Terms>(logits, noise, choice.noise_scale(), choice.table, grad);
    } else if (choice.has_angles) {
      mix_entries_backward<Terms>(logits, choice.table, grad);
    } else {
      mix_gates_backward<Terms>(logits, choice.table, grad);
    }
    LGN_UNROLL
    for (int g = 0; g < kGates; g += 4) {
      Samples<4> part;
      LGN_UNROLL
      for (int i = 0; i < 4; ++i) part.values[i] = logits[g + i];
      if (g < parameters(choice)) part.store(grad_logits, gate * parameters(choice) + g);
    }
  }
  if (!choice.seed) return;
  sum_over_lanes<1>(&grad_scale, 16);
  if (gate < choice.gates && gate % 16 == 0) grad_beta[gate / 16] = grad_scale * choice.noise_scale_slope();
}

}  // namespace

void choose(const Choice& choice, float* coefficients) {
  with_basis(choice.terms, [&](auto basis) {
    with_count(kGates, choice.logits, nullptr, [&](auto count) {
      launch(choice.device, choice.gates, choose_kernel<decltype(basis)::kTerms, decltype(count)::value>, choice,
             coefficients);
    });
  });
}

void choose_backward(const Choice& choice, const float* grad_coefficients, float* grad_logits, float* grad_beta) {
  with_basis(choice.terms, [&](auto basis) {
    with_count(kGates, choice.logits, nullptr, [&](auto count) {
      launch(choice.device, choice.gates, choose_backward_kernel<decltype(basis)::kTerms, decltype(count)::value>,
             choice, grad_coefficients, grad_logits, grad_beta);
    });
  });
}

}  // namespace lgn
