# Papers: CIFAR-10 at 3 thresholds, 4 × 12,000 gates
extends: [cifar10/base, paper/base]
model: {depth: 4, width: 12000, tau: 30}
baseline: {depth: 4, width: 1024, lr: 0.001}
trainer: {max_steps: 6000}
