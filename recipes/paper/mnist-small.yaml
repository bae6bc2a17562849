# Papers: MNIST trimmed to 20 × 20, 6 × 8,000 gates
extends: [mnist/base, paper/base]
data: {shape: [1, 20, 20], fit: trim, thresholds: [0.5]}
model: {depth: 6, width: 8000, tau: 10}
baseline: {depth: 3, width: 128, max_steps: 12000}
trainer: {max_steps: 6000}
