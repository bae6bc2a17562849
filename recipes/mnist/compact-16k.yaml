# MNIST with 16,000 gates in two layers, and learned wiring
extends: mnist/compact
model: {width: [6000, 10000], parametrisation: truth_table, lr: 0.03, wire_lr: 0.06, rewire: 0.8}
trainer: {max_steps: 30000}
