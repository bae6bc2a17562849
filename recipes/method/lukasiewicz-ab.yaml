# Overlay: the Łukasiewicz T-norm, starting with 45% each on gates A and B
model: {tnorm: lukasiewicz, sampler: softmax, init: residual_ab}
