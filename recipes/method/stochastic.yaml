# Overlay: one gate drawn per step, with learned Gumbel noise
model: {tnorm: product, sampler: gumbel, init: gaussian, lr: 0.1}
