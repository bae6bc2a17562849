# CIFAR-10 with one layer of 32,000 gates and learned wiring
extends: cifar10/base
data:
  thresholds: 7
  augment: {flip: true, shift: 1}
model:
  width: [32000]
  wiring: learned
  candidates: 8
  tau: 30
  init: gaussian
  lr: 0.05
  freeze: 0.3
trainer: {max_steps: 12000, precision: bf16-mixed}
