# CIFAR-10 with the papers' 48,000 gates and fixed wiring
extends: cifar10/base
data:
  thresholds: 7
  augment: {flip: true}
model:
  width: [16000, 16000, 16000]
  wiring: unique
  tau: 30
  init: gaussian
  lr: 0.03
  freeze: 0.5
trainer: {max_steps: 4000, precision: bf16-mixed}
