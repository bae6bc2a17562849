# MONK-1 with the papers' 144 gates, by exact search
extends: paper/monk-1
model: {tau: 0.5}
trainer:
  max_steps: 200
  callbacks:
    - class_path: lgn_lightning.callbacks.SearchGates
