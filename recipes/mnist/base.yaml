# Base: the MNIST data, with 5,000 training images held back for validation
data_type: images
data:
  path: ylecun/mnist
  name: MNIST
  credit: Y. LeCun, C. Cortes and C. J. C. Burges; CC BY-SA 3.0
  val_fraction: 0.083333
  thresholds: [0.25]
