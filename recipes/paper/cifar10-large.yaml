# Papers: CIFAR-10 at 31 thresholds, 5 × 256,000 gates
extends: paper/cifar10-medium
data: {thresholds: 31}
model: {depth: 5, width: 256000}
trainer: {max_steps: 20000}
