# Base: the CIFAR-10 data, with 5,000 training images held back for validation
data_type: images
data:
  path: uoft-cs/cifar10
  name: CIFAR-10
  credit: A. Krizhevsky, V. Nair and G. Hinton (2009)
  val_fraction: 0.1
  thresholds: 3
