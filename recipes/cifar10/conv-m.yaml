# CIFAR-10 with the published M network, eight times as wide as S. It wants a GPU
extends: cifar10/conv-s
data:
  augment: {shift: 2}
model:
  layers:
    - {type: LogicConv2d, out_channels: 256, padding: 1}
    - {type: OrPool2d}
    - {type: LogicConv2d, out_channels: 1024, padding: 1}
    - {type: OrPool2d}
    - {type: LogicConv2d, out_channels: 4096, padding: 1}
    - {type: OrPool2d}
    - {type: LogicConv2d, out_channels: 8192, padding: 1}
    - {type: OrPool2d}
    - {type: LogicLayer, out_features: 327680}
    - {type: LogicLayer, out_features: 163840}
    - {type: LogicLayer, out_features: 81920}
  tau: 40
trainer: {max_steps: 200000}
