# CIFAR-10 with the published S network: four blocks of trees and pools, then three dense layers
extends: cifar10/base
data:
  augment: {flip: true}
model:
  layers:
    - {type: LogicConv2d, out_channels: 32, padding: 1}
    - {type: OrPool2d}
    - {type: LogicConv2d, out_channels: 128, padding: 1}
    - {type: OrPool2d}
    - {type: LogicConv2d, out_channels: 512, padding: 1}
    - {type: OrPool2d}
    - {type: LogicConv2d, out_channels: 1024, padding: 1}
    - {type: OrPool2d}
    - {type: LogicLayer, out_features: 40960}
    - {type: LogicLayer, out_features: 20480}
    - {type: LogicLayer, out_features: 10240}
  tau: 28
  init: residual_a
  parametrisation: truth_table
  lr: 0.025
  freeze: 0.5
trainer: {max_steps: 26000, precision: bf16-mixed}
