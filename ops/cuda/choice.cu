// The logit path, one thread per gate. The seed and β are read on the device, so that each replay of
// a CUDA graph sees their current values.
#include "../gate_choice.h"
#include "adam.cuh"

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

// Stores a gate's gradients, or hands them to Adam.
template <int Count>
__device__ __forceinline__ void deliver(const Choice& choice, const ChoiceGradients& to, int64_t gate,
                                        const float* grad) {
  const int64_t first = gate * parameters(choice);
  if (to.trained.value) {
    const AdamUpdate update(to.adam, to.trained);
    LGN_UNROLL
    for (int g = 0; g < kGates; g += Count) {
      if (g < parameters(choice)) update_values<Count>(update, to.trained, first + g, grad + g);
    }
    return;
  }
  LGN_UNROLL
  for (int g = 0; g < kGates; g += 4) {
    Samples<4> part;
    LGN_UNROLL
    for (int i = 0; i < 4; ++i) part.values[i] = grad[g + i];
    if (g < parameters(choice)) part.store(to.logits, first + g);
  }
}

template <int Terms, int Count>
__global__ void choose_kernel(const Choice choice, float* coefficients) {
  const int64_t gate = start_thread();
  if (gate >= choice.gates) return;
  float logits[kGates], mixed[Terms];
  load_logits<Count>(choice, gate, logits);
  if (choice.seed) {
    float noise[kGates];
    gumbel_noise(*choice.seed, uint32_t(gate), noise);
    const uint32_t chosen = sample_gate(logits, noise, choice.noise_scale());
    LGN_UNROLL
    for (int k = 0; k < Terms; ++k) mixed[k] = choice.table[chosen * Terms + k];
  } else if (choice.has_angles) {
    mix_entries<Terms>(logits, choice.table, mixed);
  } else {
    mix_gates<Terms>(logits, choice.table, mixed);
  }
  LGN_UNROLL
  for (int k = 0; k < Terms; ++k) coefficients[gate * Terms + k] = mixed[k];
  if (choice.frozen && choice.frozen[gate] >= 0)
    pin<Terms>(coefficients + gate * Terms, choice.frozen[gate], choice.table);
}

template <int Terms, int Count>
__global__ void choose_backward_kernel(const Choice choice, const float* grad_coefficients, const ChoiceGradients to) {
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
    deliver<Count>(choice, to, gate, logits);
  }
  if (!choice.seed) return;
  sum_over_lanes<1>(&grad_scale, 16);
  if (gate < choice.gates && gate % 16 == 0) to.beta[gate / 16] = grad_scale * choice.noise_scale_slope();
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

void choose_backward(const Choice& choice, const float* grad_coefficients, const ChoiceGradients& to) {
  const void* state = reinterpret_cast<void*>(uintptr_t(to.trained.mean) | uintptr_t(to.trained.square));
  with_basis(choice.terms, [&](auto basis) {
    with_count(kGates, choice.logits, state, [&](auto count) {
      launch(choice.device, choice.gates, choose_backward_kernel<decltype(basis)::kTerms, decltype(count)::value>,
             choice, grad_coefficients, to);
    });
  });
}

}  // namespace lgn
