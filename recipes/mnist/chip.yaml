# MNIST in 20 KB of a microcontroller's flash: trained convolutions under a top that the budget fits
extends: mnist/base
model:
  layers:
    - {type: LogicConv2d, out_channels: 16, kernel_size: 5}
    - {type: OrPool2d}
    - {type: LogicConv2d, out_channels: 48, padding: 1}
    - {type: OrPool2d}
    - {type: LogicLayer, out_features: 6000}
  tau: 10
  init: residual_a
  parametrisation: truth_table
  lr: 0.03
  freeze: 0.5
trainer: {max_steps: 2000, precision: bf16-mixed}
max_flash: 20000
