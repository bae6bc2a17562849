# MNIST with 48,000 gates, in under a minute on two cores
extends: mnist/base
data:
  val_fraction: 0.04
  augment: {shift: 1}
model:
  width: [3000, 7000, 14000, 24000]
  tau: 13
  init: gaussian
  lr: 0.04
  freeze: 0.5
trainer: {max_steps: 8600, val_check_interval: 4300, precision: bf16-mixed}
