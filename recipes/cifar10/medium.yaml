# CIFAR-10 with the papers' 512,000 gates and fixed wiring
extends: cifar10/base
data:
  augment: {flip: true, shift: 1}
model:
  width: [128000, 176000, 208000]
  wiring: unique
  tau: 90
  init: gaussian
  parametrisation: truth_table
  lr: 0.03
  freeze: 0.5
trainer: {max_steps: 20000, precision: bf16-mixed}
