# MNIST with the papers' 384,000 gates and fixed wiring
extends: mnist/base
data:
  val_fraction: 0.04
  augment: {rotate: 10, scale: 0.1, shear: 6, elastic: 0.8}
model:
  width: [24000, 40000, 64000, 100000, 156000]
  tau: 45
  init: gaussian
  lr: 0.08
  freeze: 0
trainer: {max_steps: 20000, precision: bf16-mixed}
