# Papers: CIFAR-10 at 3 thresholds, 4 × 128,000 gates
extends: paper/cifar10-small
model: {width: 128000, tau: 100}
trainer: {max_steps: 8000}
