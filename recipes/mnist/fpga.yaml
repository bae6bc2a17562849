# MNIST in 3,000 LUTs of an FPGA
extends: mnist/base
data:
  thresholds: [0.1, 0.4, 0.7]
  augment: {rotate: 6, scale: 0.06, shift: 1}
model: {method: refit, nodes: 1000}
trainer: {max_steps: 1}
max_luts: 3000
