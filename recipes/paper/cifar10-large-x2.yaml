# Papers: CIFAR-10 at 31 thresholds, 5 × 512,000 gates
extends: paper/cifar10-large
model: {width: 512000}
