# MNIST with the published S network: three blocks of trees and pools, then three dense layers
extends: mnist/base
data:
  augment: {rotate: 8, scale: 0.08, elastic: 0.7}
model:
  layers:
    - {type: LogicConv2d, out_channels: 16, kernel_size: 5}
    - {type: OrPool2d}
    - {type: LogicConv2d, out_channels: 48, padding: 1}
    - {type: OrPool2d}
    - {type: LogicConv2d, out_channels: 144, padding: 1}
    - {type: OrPool2d}
    - {type: LogicLayer, out_features: 40960}
    - {type: LogicLayer, out_features: 20480}
    - {type: LogicLayer, out_features: 10240}
  tau: 10
  init: residual_a
  parametrisation: truth_table
  lr: 0.02
  freeze: 0.5
trainer: {max_steps: 25000, precision: bf16-mixed}
