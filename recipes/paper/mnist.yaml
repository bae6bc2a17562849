# Papers: MNIST, 6 × 64,000 gates
extends: [mnist/base, paper/base]
data: {thresholds: [0.5]}
model: {depth: 6, width: 64000, tau: 30}
baseline: {depth: 6, width: 2048, lr: 0.001}
trainer: {max_steps: 8000, precision: bf16-mixed}
