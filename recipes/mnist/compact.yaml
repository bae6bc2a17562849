# MNIST with one layer of 8,000 gates and learned wiring
extends: mnist/base
data:
  batch_size: 256
  val_fraction: 0.04
  augment: {rotate: 10, scale: 0.1, shear: 6, elastic: 0.8}
model:
  width: [8000]
  wiring: learned
  candidates: 8
  wire_lr: 0.045
  rewire: 0.95
  tau: 7
  init: gaussian
  lr: 0.04
  freeze: 0.3
trainer: {max_steps: 60000, precision: bf16-mixed}
