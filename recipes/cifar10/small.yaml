# CIFAR-10 with the papers' 48,000 gates and fixed wiring
extends: cifar10/medium
data:
  augment: {shift: 0}
model: {width: [24000, 24000], tau: 30}
trainer: {max_steps: 20000}
