# MNIST with the papers' 384,000 gates and fixed wiring
extends: mnist/base
data:
  augment: {rotate: 10, scale: 0.1, shear: 6, elastic: 0.8}
model:
  width: [24000, 64000, 120000, 176000]
  tau: 30
  init: gaussian
  parametrisation: truth_table
  lr: 0.03
  freeze: 0.5
trainer: {max_steps: 20000, precision: bf16-mixed}
