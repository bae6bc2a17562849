# MNIST with 2,000 lookup tables, in seconds on two cores
extends: mnist/base
data:
  val_fraction: 0.04
  augment: {shift: 1}
model: {method: refit, nodes: 2000, tau: 10}
trainer: {max_steps: 3}
