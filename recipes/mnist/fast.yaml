# MNIST with 48,000 gates, in under a minute on two cores
extends: mnist/base
data:
  augment: {shift: 1}
model: {depth: 4, width: 12000, tau: 8, init: gaussian}
trainer: {max_steps: 11000, val_check_interval: 2750, precision: bf16-mixed}
