# MNIST with 48,000 gates, in under a minute on two cores
extends: mnist/base
data:
  augment: {shift: 1}
model: {depth: 4, width: 12000, tau: 7, lr: 0.1}
trainer: {max_steps: 7000, val_check_interval: 1750}
