# Papers: CIFAR-10 at 31 thresholds, 5 × 1,024,000 gates
extends: paper/cifar10-large
model: {width: 1024000}
