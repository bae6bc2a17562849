# MNIST with two layers of 8,000 gates and learned wiring
extends: mnist/compact
model: {width: [8000, 8000], candidates: 16, tau: 7}
trainer: {max_steps: 50000}
