# MNIST with 10,000 lookup tables, in under a minute on two cores
extends: mnist/base
data:
  val_fraction: 0.04
  augment: {rotate: 8, scale: 0.08, shear: 5, elastic: 0.5, shift: 1}
model: {method: refit, nodes: 10000, tau: 22, searches: 2}
