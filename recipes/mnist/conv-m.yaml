# MNIST with the published M network, four times as wide as S
extends: mnist/conv-s
model:
  layers:
    - {type: LogicConv2d, out_channels: 64, kernel_size: 5}
    - {type: OrPool2d}
    - {type: LogicConv2d, out_channels: 192, padding: 1}
    - {type: OrPool2d}
    - {type: LogicConv2d, out_channels: 576, padding: 1}
    - {type: OrPool2d}
    - {type: LogicLayer, out_features: 163840}
    - {type: LogicLayer, out_features: 81920}
    - {type: LogicLayer, out_features: 40960}
  tau: 28
trainer: {max_steps: 20000}
