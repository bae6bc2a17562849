# Overlay: the Łukasiewicz T-norm, starting with 90% on gate A
model: {tnorm: lukasiewicz, sampler: softmax, init: residual_a}
