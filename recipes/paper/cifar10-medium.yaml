# Papers: CIFAR-10 at 3 thresholds, 4 × 128,000 gates
extends: paper/cifar10-small
# Pairs of neighbouring pixels find edges.
model: {width: 128000, tau: 100, wiring: unique, lr: 0.03}
trainer: {max_steps: 10000, precision: bf16-mixed}
