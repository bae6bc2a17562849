# Breast Cancer with the papers' 640 gates in one layer, briefly trained
extends: paper/breast-cancer
model: {depth: 1, width: 640, tau: 40, init: residual_ab, lr: 0.05, schedule: null, freeze: 0.7}
trainer: {max_steps: 150}
