# CIFAR-10 with refitted lookup tables on pooled edges and colours
extends: cifar10/base
data:
  thresholds: 31
  augment: {flip: true, shift: 1}
model:
  method: refit
  layers:
    - {type: Contrast2d}
    - {type: OrPool2d, padding: 1}
    - {type: OrPool2d, stride: 1}
  nodes: 32000
  tau: 170
trainer: {max_steps: 3}
