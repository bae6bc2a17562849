# MONK-2 with the papers' 72 gates, by exact search
extends: paper/monk-2
model: {tau: 0.5}
trainer:
  max_steps: 200
  callbacks:
    - class_path: lgn_lightning.callbacks.SearchGates
