# MNIST with two layers of 8,000 gates and learned wiring
extends: mnist/compact
data: {val_fraction: 0.083333}
model: {width: [8000, 8000], candidates: 16, wire_lr: 0.03, rewire: 0.8, tau: 7, lr: 0.05}
trainer: {max_steps: 50000}
