# MNIST with one layer of 16,000 gates and learned wiring
extends: mnist/compact
model: {width: [16000], candidates: 16, tau: 10}
trainer: {max_steps: 48000}
