# CIFAR-10 with one layer of 48,000 gates and learned wiring
extends: cifar10/base
data:
  thresholds: 7
  augment: {flip: true, shift: 1}
model:
  width: [48000]
  wiring: learned
  candidates: 8
  wire_lr: 0.06
  tau: 38
  init: gaussian
  parametrisation: truth_table
  lr: 0.03
  freeze: 0.3
trainer: {max_steps: 8000, precision: bf16-mixed}
